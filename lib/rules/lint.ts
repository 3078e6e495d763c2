// Faults that can be seen in a rule alone, before any machine meets it.
import { checkKubeletFragment, type KubeletCheck } from '../kubelet/check.ts';
import { ZONE_LABEL, targetFault, valueFault } from '../model/k8s/keys.ts';
import { kindOf, taintId, type SettingId } from '../model/stored/ownership.ts';
import { messageOf } from '../util/problem.ts';
import type { RuleSpec } from '../model/api/rule.ts';
import type { FieldIssue, FieldPath } from '../util/validation.ts';
import { compileCondition } from './match.ts';
import { leavesOf } from './rule.ts';
import { compileText, compileValue, isTemplate } from './template.ts';

/** Paths are relative to `spec`. `fields` is the rule's kubelet fragment in its normal form. */
export function lintRule(spec: RuleSpec): KubeletCheck {
  const errors: FieldIssue[] = [];
  const check = (path: FieldPath, findFault: () => string | undefined): void => {
    try {
      const message = findFault();
      if (message) errors.push({ path, message });
    } catch (thrown) {
      errors.push({ path, message: messageOf(thrown) });
    }
  };

  const { when } = spec.match;
  if (when !== undefined) check(['match', 'when'], () => void compileCondition(when));
  for (const [key, text] of Object.entries(spec.labels))
    check(['labels', key], () => settingFault(`label:${key}`, text));
  for (const [key, text] of Object.entries(spec.annotations)) {
    check(['annotations', key], () => settingFault(`annotation:${key}`, text));
  }
  const taintIds = spec.taints.map(({ key, effect }) => taintId(key, effect));
  spec.taints.forEach(({ key, effect, value }, index) => {
    const id = taintId(key, effect);
    check(['taints', index], () =>
      taintIds.indexOf(id) < index ? 'repeats a key and effect' : settingFault(id, value),
    );
  });
  for (const { path, value } of leavesOf(spec.kubelet))
    check(['kubelet', ...path], () => void compileValue(value));

  const kubelet = checkKubeletFragment(spec.kubelet, {
    unchecked: spec.uncheckedKubeletFields,
    isDeferred: isTemplate,
  });
  const underKubelet = (issue: FieldIssue): FieldIssue => ({ ...issue, path: ['kubelet', ...issue.path] });
  return {
    fields: kubelet.fields,
    errors: [...errors, ...kubelet.errors.map(underKubelet)],
    warnings: kubelet.warnings.map(underKubelet),
  };
}

function settingFault(id: SettingId, text: string): string | undefined {
  const { constant, facts } = compileText(text);
  if (id === `label:${ZONE_LABEL}` && facts.includes('failureDomain')) {
    return 'the zone label must say where a machine is, not where its pool belongs; use machine.zone';
  }
  return targetFault(id) ?? (constant === undefined ? undefined : valueFault(kindOf(id), constant));
}
