import { expect, it } from 'vitest';
import { nodeSchema } from '../../../lib/model/k8s/node.ts';
import { matchNodes } from '../../../lib/plan/match/match.ts';
import { record, wireNode } from '../../support/planning.ts';

const node = (name, providerID?, address?) =>
  nodeSchema.parse(
    wireNode(name, { providerID, status: { addresses: address ? [{ type: 'InternalIP', address }] : [] } }),
  );

const NODES = [
  node('w-1'),
  node('w-2.fra.example.com'),
  node('ip-1', 'aws:///eu-central-1a/i-0abc', '192.0.2.1'),
  node('twin.fra.example.com'),
  node('twin.ams.example.com'),
  node('192.0.2.9'),
];

const match = (...members) => matchNodes(members, NODES, (source) => (source === 'netbox' ? 1 : 0));

it.each([
  [{ name: 'W-1' }, 'w-1'],
  [{ name: 'w-1.fra.example.com' }, 'w-1'],
  [{ name: 'w-2' }, 'w-2.fra.example.com'],
  [{ name: 'w-2.ams.example.com' }, undefined],
  [{ name: 'w-1', providerId: 'aws:///i-0abc' }, 'ip-1'],
  [{ name: 'w-1', addresses: ['192.0.2.1'] }, 'w-1'],
  [{ name: 'other', addresses: ['192.0.2.1/24'] }, 'ip-1'],
  [{ name: 'ip-1', providerId: 'aws:///eu-central-1a/i-0def', addresses: ['192.0.2.1'] }, undefined],
  [{ name: '192' }, undefined],
])('%j is node %s', (machine, name) => {
  const { matched, awaited } = match(record(machine));
  expect([...matched.keys()]).toEqual(name ? [name] : []);
  expect(awaited).toHaveLength(name ? 0 : 1);
});

it('gives a node to the source with the higher priority', () => {
  const { matched, contested } = match(record({ name: 'w-1' }), record({ name: 'w-1' }, 'netbox'));
  expect([matched.get('w-1').key, contested.size]).toEqual(['netbox/w-1', 0]);
});

it('reports any other double match, and guesses nothing', () => {
  const { matched, contested } = match(
    record({ name: 'w-1', id: 'a' }),
    record({ name: 'w-1', id: 'b' }),
    record({ name: 'twin' }),
  );
  expect(matched.size).toBe(0);
  expect(contested.get('w-1').message).toBe('machines default/a, default/b all match this node');
  expect(contested.get('twin.ams.example.com').message).toContain(
    'twin.ams.example.com, twin.fra.example.com',
  );
});
