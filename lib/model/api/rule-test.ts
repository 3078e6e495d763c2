import * as z from 'zod';
import { textSchema } from '../../util/validation.ts';
import { machineSchema, nameSchema, sourceNameSchema, taintEffectSchema } from './machine.ts';
import { valueSchema } from './rule.ts';

const texts = z.record(z.string(), valueSchema);

const taintSchema = z.strictObject({
  key: z.string(),
  value: textSchema.optional(),
  effect: taintEffectSchema,
});

const nodeSchema = z.strictObject({
  name: nameSchema.optional(),
  providerId: z.string().optional(),
  labels: texts.default({}),
  annotations: texts.default({}),
  taints: z.array(taintSchema).default([]),
  capacity: texts.default({}),
  /** From type to status. */
  conditions: texts.default({}),
  info: texts.default({}),
});

/** What is named must be so, and the node may have more. An empty `taints` or `kubelet` expects none. */
const expectSchema = z
  .strictObject({
    labels: texts.optional(),
    annotations: texts.optional(),
    taints: z.array(taintSchema).optional(),
    /** Keys of labels, annotations or taints. */
    absent: z.array(z.string()).optional(),
    cordon: z.boolean().optional(),
    drain: z.boolean().optional(),
    kubelet: z.record(z.string(), z.unknown()).optional(),
  })
  .refine(({ labels = {}, annotations = {}, absent = [], ...rest }) => {
    return [labels, annotations, absent, rest].some((part) => Object.keys(part).length > 0);
  }, 'expects nothing, so the test could never fail');

export const ruleTestSchema = z
  .strictObject({
    /** For a Node alone. A machine can name its own. */
    cluster: nameSchema.optional(),
    source: sourceNameSchema.optional(),
    machine: machineSchema.optional(),
    node: nodeSchema.optional(),
    expect: expectSchema,
  })
  .refine(({ machine, node }) => machine ?? node, 'needs a machine, a node, or both');

export type RuleTest = z.output<typeof ruleTestSchema>;
