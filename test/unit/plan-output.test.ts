import { expect, it } from 'vitest';
import { diffMarkdown, refusalMarkdown } from '../../lib/cli/output/diff-markdown.ts';
import { diffText } from '../../lib/cli/output/diff-text.ts';
import { diffOf } from '../../lib/cli/output/diff.ts';
import { podLines } from '../../lib/cli/output/pods.ts';
import { ImpactModel } from '../../lib/plan/impact/impact.ts';
import { draftCluster, planCluster } from '../../lib/plan/plan-cluster.ts';
import { NOT_EXECUTED } from '../../lib/plan/report/outcome.ts';
import { summarize } from '../../lib/plan/report/summary.ts';
import { configOf, names, role, rule } from '../support/documents.ts';
import { snapshotOf, wireNode } from '../support/planning.ts';
import { budget, pod } from '../support/workloads.ts';

const nodes = names(5000).map((name) => wireNode(name, { labels: { [role('worker')]: '', rack: 'old' } }));
const machines = names(5000).map((name, index) => ({ name, roles: ['worker'], rack: `r${index % 100}` }));
const config = configOf(
  rule('racks', { labels: { rack: '${machine.rack}' } }),
  rule('oops', { match: { racks: ['r1'] }, taints: [{ key: 'oops', effect: 'NoExecute' }] }),
);
const pods = [
  ...names(20).map((name) => pod(name, { node: 'n1', owner: `Job/${name}` })),
  ...['n1', 'n101'].map((node) =>
    pod(`db-${node}`, {
      node,
      owner: 'StatefulSet/db',
      labels: { app: 'db' },
      nodeSelector: { rack: 'old' },
    }),
  ),
];
const snapshot = snapshotOf(nodes, machines, config);
const model = new ImpactModel(snapshot.nodes, {
  daemonSets: [],
  volumes: new Map(),
  pods,
  budgets: [budget('db', { selector: { matchLabels: { app: 'db' } } })],
});
const diff = diffOf(summarize(planCluster(draftCluster(snapshot), { model }), NOT_EXECUTED));

it('fits a plan of 5,000 like changes on one screen, the worst first and adoptions folded away', () => {
  const lines = diffText([diff], 'to change', false);
  expect(lines.length).toBeLessThanOrEqual(24);
  expect(lines.slice(0, 9)).toEqual([
    'cluster c',
    '  ! overwrite label rack = "old" -> "r0" [held]  # rule racks (config.yaml:1)',
    '      on 5,000 nodes: n0, n1, n10 and 4997 more, with 99 other values',
    '  + add       taint oops:NoExecute [held]  # rule oops (config.yaml:9)',
    '      on 50 nodes: n1, n1001, n101 and 47 more',
    '    5,000 values that nodes have already are adopted. --verbose lists every node.',
    '  Pods',
    '    StatefulSet default/db: 2 pods evicted, no node left to run on (db-n1, db-n101)',
    '    Job default/n0: 1 pod evicted (n0)',
  ]);
  expect(lines).toEqual(
    expect.arrayContaining(['    and 13 more workloads', '    Disruption budgets broken: default/db']),
  );
});

it('lists every node and pod when asked', () => {
  expect(diffText([diff], 'to change', true)).toEqual(
    expect.arrayContaining(['  n4999', '    evicted: default/n19 from n1']),
  );
});

it('does the same for a pull request', () => {
  const lines = diffMarkdown([diff], [], [], false);
  expect(lines.length).toBeLessThanOrEqual(30);
  expect(lines.join('\n')).toMatch(
    /- StatefulSet default\/db: 2 pods evicted.*```diff\n! overwrite label rack/s,
  );
});

it('keeps what users typed as text in a pull request', () => {
  const typed = '<img src=x> [a](b) @team\u001b[2J\n```';
  const change = { action: 'add', kind: 'annotation', key: 'a', after: typed, reason: typed };
  const cluster = { ...diff, name: typed, nodes: [{ name: typed, changes: [change], problems: [] }] };
  const page = [...diffMarkdown([cluster], [typed], [typed], false), ...refusalMarkdown('plan', typed)];
  const [before, fenced, after, ...more] = page.join('\n').split(/^```.*$/m);
  expect([fenced, more]).toEqual([expect.stringContaining('<img'), []]);
  expect(before + after).not.toMatch(/[<[@`]/);
  expect(page.join()).not.toContain('\u001b');
});

it('has the impact of the whole change in its JSON, held or not', () => {
  expect(diff.impact).toMatchObject({
    known: true,
    stranded: [{ namespace: 'default', kind: 'StatefulSet', name: 'db' }],
    budgets: [{ namespace: 'default', name: 'db' }],
    daemonSets: [],
  });
  expect(diff.impact.evicted).toContainEqual({ namespace: 'default', name: 'db-n101', node: 'n101' });
});

it('says that a change is held only once it was tried', () => {
  const endOf = (verb) => diffText([diff], verb, false).slice(-3).join('\n');
  expect(endOf('to change')).toMatch(/nodes would be held: .*, 5000 would be held\.$/s);
  expect(endOf('changed')).toMatch(/nodes is held: .*, 5000 held\.$/s);
});

it('says once that a cluster is out of reach', () => {
  const unread = {
    ...diff,
    live: false,
    impact: { ...diff.impact, known: false, why: 'no kubeconfig context' },
  };
  expect(diffText([unread], 'to change', false).filter((line) => /kubeconfig/.test(line))).toHaveLength(1);
});

it("leaves out a bare pod only if a hold's cause says as much", () => {
  const bare = (name, evicted = 0) => ({
    kind: 'Pod',
    namespace: 'a',
    name,
    stranded: 1,
    evicted,
    pods: [name],
  });
  const workloads = [bare('db'), bare('db-2'), bare('d'), bare('web', 1)];
  const cause = 'it leaves Pod a/db, Pod a/web, Pod a/db-2 with no node to run on';
  expect(podLines({ ...diff.impact, workloads, budgets: [] }, [{ cause }])).toEqual([
    'Pod a/d: 1 pod with no node left to run on',
    'Pod a/web: 1 pod evicted, no node left to run on',
  ]);
});
