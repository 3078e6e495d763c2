import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../lib/config/parse.ts';
import { clusterSettings, configSchema } from '../../lib/model/api/config.ts';
import { InputError } from '../../lib/util/problem.ts';
import { cluster, configOf, fleet, pool, rule } from '../support/documents.ts';

const parse = (text) => parseConfig([{ name: 'rules.yaml', text }]);
const ruleText = (spec) =>
  `apiVersion: nodesync.io/v1\nkind: NodeRule\nmetadata: {name: r}\nspec:\n${spec}\n`;

describe('an error names the file, line and field', () => {
  it.each([
    ['  lables: {}', 'rules.yaml:5: spec.lables: unknown field; did you mean "labels"?'],
    ['  match:\n    role: [a]', 'rules.yaml:6: spec.match.role: unknown field; did you mean "roles"?'],
    ['  match:\n    roles: []', 'rules.yaml:6: spec.match.roles: must not be empty'],
    [
      '  taints:\n    - key: a\n      effect: NoShedule',
      /:7: spec.taints\[0\].effect: .*did you mean "NoSchedule"/,
    ],
    ['  labels:\n    a: b\n    a: c', 'rules.yaml:7: Map keys must be unique'],
    ['  labels:\n    a: two words', /:6: spec.labels.a: "two words" is not a valid label value/],
    ['  labels:\n    A_B/c: d', /:6: .*must be a lower-case domain name/],
    ['  labels:\n    kubernetes.io/hostname: x', /:6: .*reserved for the kubelet/],
    ['  annotations:\n    nodesync.io/owned: x', /:6: .*reserved for nodesync itself/],
    ['  taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]', /:5: .*reserved for an autoscaler/],
    ['  labels:\n    a: ${machine.rak}', /:6: .*a machine has no "rak"; did you mean "rack"/],
    ['  labels:\n    a: ${machine.rack', /:6: .*no closing/],
    ['  labels: {a: ${machine.rack}}', /:5: .*put a value with \$\{...\} in quotes/],
    ['  match:\n    when: 1 + 1', /:6: spec.match.when: .*expected true or false/],
    ['  match:\n    when: "[1].all(a, [1].all(b, [1].all(c, true)))"', /nested at most 2 deep/],
    ['  labels:\n    topology.kubernetes.io/zone: ${machine.failureDomain}', /:6: .*where a machine is/],
    ['  kubelet:\n    maxPod: 5', /:6: spec.kubelet.maxPod: .*did you mean "maxPods"/],
    ['  kubelet:\n    systemReserved:\n      cpu: -100m', /:7: spec.kubelet.systemReserved.cpu/],
    ['  labels:\n    __proto__: x', /"__proto__" cannot be a key/],
  ])('%j', (spec, message) => expect(() => parse(ruleText(spec))).toThrow(message));

  const zones = cluster('c', { failureDomains: ['a', 'b'] });
  it.each([
    [[{ ...rule('r'), kind: 'Noderule' }], 'did you mean "NodeRule"'],
    [[{ ...rule('r'), apiVersion: 'v1' }], 'apiVersion: expected nodesync.io/v1'],
    [[fleet({}), fleet({})], 'there is already a Fleet at config.yaml:1'],
    [[rule('r'), rule('r')], '"r" is already used at config.yaml:1'],
    [[cluster('a'), cluster('b', { aliases: ['a'] })], 'spec.aliases[0]: "a" is already used'],
    [[fleet({ sweepInterval: 5 })], 'expected a duration'],
    [[fleet({ rollout: { maxUnavailable: 0 } })], 'expected a number of nodes from 1'],
    [[fleet({ exclusivePrefixes: [''] })], 'expected a prefix'],
    [[fleet({ rollout: { windows: [{ start: '22:00', duration: '1h', timeZone: 'Mars' }] } })], 'time zone'],
    [[cluster('c', { proxyUrl: 'http://me:secret@127.0.0.1' })], 'must not hold a password'],
    [
      [zones, pool('p', { cluster: 'x', replicas: 1 })],
      /:\d+: spec.cluster: no Cluster document is named "x"/,
    ],
    [[zones, pool('p', { cluster: 'c', replicas: -1 })], /:\d+: spec.replicas: must not be negative/],
    [
      [zones, pool('p', { cluster: 'c', replicas: 1, failureDomain: 'z' })],
      /:\d+: spec.failureDomain: expected one of a, b/,
    ],
  ])('%#: %s', (documents, message) => expect(() => configOf(...documents)).toThrow(message));

  it('lists every error in one go', () => {
    expect(() => parse(`${ruleText('  a: 1\n  b: 2')}---\n${ruleText('  c: 3')}`)).toThrow('has 3 errors');
  });
});

it('keeps text as it was typed', () => {
  const [{ spec }] = parse(
    ruleText('  labels: {a: 1.10, b: 007, c: 1e3, d: NO, e: True, f: }\n  match: {racks: 01}'),
  ).config.rules;
  expect(spec.labels).toEqual({ a: '1.10', b: '007', c: '1e3', d: 'NO', e: 'True', f: '' });
  expect(spec.match.racks).toEqual(['01']);
});

it("lays a Cluster's fields over the Fleet's, over the defaults", () => {
  const config = configOf(
    fleet({ mode: 'observe', guard: { percent: 5 } }),
    cluster('c', { aliases: ['old'], guard: { minNodes: 9 } }),
  );
  expect(clusterSettings(config, 'old')).toMatchObject({
    name: 'c',
    mode: 'observe',
    guard: { minNodes: 9, percent: 5, window: '10m' },
  });
  expect(clusterSettings(config, 'other').guard.minNodes).toBe(3);
});

it('opens its stored form unchanged', () => {
  const config = configOf(
    fleet({ mode: 'observe' }),
    cluster('c'),
    rule('r', { match: { roles: 'a' }, kubelet: { maxPods: '50' } }),
  );
  expect(configSchema.parse(JSON.parse(JSON.stringify(config)))).toEqual(config);
});

it('refuses an alias bomb', () => {
  const layers = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  expect(() => parse(['a0: &a0 x', ...layers].join('\n'))).toThrow(/rules.yaml:1: .*alias/i);
});

it('answers any damage to a file with a configuration or a clear error', () => {
  const text = ruleText(
    '  match: {roles: [a], when: "int(machine.attributes.x) > 1"}\n  labels:\n    a: ${slug(machine.rack)}-$${x}\n' +
      '  taints: [{key: a, effect: NoSchedule}]\n  kubelet: {maxPods: 5, evictionHard: {memory.available: 1Gi}}',
  );
  const edit = fc.tuple(
    fc.nat(text.length),
    fc.nat(4),
    fc.constantFrom(...'{}[]:,"\'$&*!|>-#\n\t \\\0', '${', '<<: ', '&x ', '*x', ''),
  );
  fc.assert(
    fc.property(fc.array(edit, { minLength: 1, maxLength: 4 }), (edits) => {
      const damaged = edits.reduce(
        (all, [at, cut, put]) => all.slice(0, at) + put + all.slice(at + cut),
        text,
      );
      try {
        expect(parse(damaged).config.rules.length).toBeLessThanOrEqual(1);
      } catch (thrown) {
        expect(thrown).toBeInstanceOf(InputError);
        expect(thrown.message).toMatch(/rules\.yaml:\d+: /);
      }
    }),
    { numRuns: 1500 },
  );
});
