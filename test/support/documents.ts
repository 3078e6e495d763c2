import { memoize } from 'es-toolkit';
import { stringify } from 'yaml';
import { parseConfig } from '../../lib/config/parse.ts';
import { DOCUMENT_SCHEMAS, emptyConfig } from '../../lib/model/api/config.ts';

const document =
  (kind) =>
  (name, spec = {}) => ({ apiVersion: 'nodesync.io/v1', kind, metadata: { name }, spec });

export const rule = document('NodeRule');
export const cluster = document('Cluster');
export const source = document('Source');
export const ruleTest = document('RuleTest');
export const pool = document('Pool');
export const fleet = (spec) => document('Fleet')('main', spec);

const parse = memoize((text) => parseConfig([{ name: 'config.yaml', text }]).config);

/** Many tests ask for the same documents, and a copy costs far less than parsing them again. */
export const configOf = (...documents) =>
  structuredClone(parse(documents.map((one) => stringify(one)).join('---\n')));

/** For property tests of the planner, which would spend most of their time on YAML. */
export const configWith = (policy, specs) => ({
  ...emptyConfig(),
  fleet: DOCUMENT_SCHEMAS.Fleet.parse(fleet(policy)).spec,
  rules: specs.map((spec, index) => ({
    name: `r${index}`,
    origin: 'a test',
    spec: DOCUMENT_SCHEMAS.NodeRule.parse(rule('r', spec)).spec,
  })),
});

export const upsert = (machine, more = {}) => ({ type: 'machine.upserted', ...more, machine });
export const deletion = (id, more = {}) => ({ type: 'machine.deleted', ...more, id });

export const role = (name) => `node-role.kubernetes.io/${name}`;
export const names = (count, prefix = 'n') =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);
