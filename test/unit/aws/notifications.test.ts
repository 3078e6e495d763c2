import { Ajv } from 'ajv';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { startMaintenance } from '../../../lib/operations/maintenance.ts';
import { useAws } from '../../support/aws/account.ts';
import { cluster, fleet, names, rule } from '../../support/documents.ts';
import { arn } from '../../support/iam.ts';
import { MINUTE } from '../../support/simulation/simulation.ts';
import { RULES, failCanary, synced } from '../../support/simulation/synced.ts';

const aws = useAws();
const [BUS, TOPIC] = [arn('events', 'event-bus/platform'), arn('sns', 'on-call', 'eu-west-1')];
const EVICTING = rule('typo', { taints: [{ key: 'typo', effect: 'NoExecute' }] });

const schema = JSON.parse(readFileSync('schemas/outgoing-event.json', 'utf8'));
const validate = new Ajv({ strict: false, validateFormats: false }).compile(schema);
const fits = (type, detail) => validate({ source: 'nodesync', 'detail-type': type, detail });

async function listening(documents = []) {
  const site = await synced(10, { documents });
  Object.assign(site.sim.deployment.settings, { eventBus: BUS, notificationTopic: TOPIC });
  site.fra.addPods('ReplicaSet/web', names(10));
  const [events, messages] = [(aws.events.buses[BUS] = []), (aws.sns.topics[TOPIC] = [])];
  return { ...site, events, messages };
}

it('tells of a hold once, with its cluster, cause, workloads and command, and then of its end', async () => {
  const { sim, pushAlso, holds, events, messages } = await listening();
  await pushAlso(EVICTING);
  await sim.advance(20 * MINUTE);
  const [{ id }] = await holds();
  const command = `nodesync approve ${id}`;
  expect(events).toMatchObject([
    { cluster: 'fra', hold: id, nodes: 10, workloads: [{ name: 'web' }], command },
  ]);
  expect(messages).toEqual([{ Subject: 'nodesync: Change Held in fra', Message: events[0].text }]);
  expect(events[0].text).toMatch(new RegExp(`^fra: a change to 10 nodes is held[^]*web[^]*${command}$`));

  await sim.rollBack(1);
  expect([events.length, events[1].hold, messages[1].Subject]).toEqual([
    2,
    id,
    'nodesync: Hold Ended in fra',
  ]);
  expect(events[1].id).not.toBe(events[0].id);
  expect([fits('Change Held', events[0]), fits('Hold Ended', events[1])]).toEqual([true, true]);
});

it('repeats an event under the same id when the pass that sent it died', async () => {
  const { sim, pushAlso, events } = await listening();
  sim.items.onPut = () => {
    if (events.length === 1) throw new Error('killed');
  };
  await pushAlso(EVICTING);
  sim.items.onPut = undefined;
  await sim.advance(15 * MINUTE);
  expect(events.map(({ id }) => id)).toEqual([events[0].id, events[0].id]);
});

it('keeps the messages of a topic that is gone, in order, while the bus gets its events', async () => {
  const { sim, pushAlso, events } = await listening();
  delete aws.sns.topics[TOPIC];
  await pushAlso(EVICTING);
  await sim.rollBack(1);
  expect([events.length, sim.metric('PublishFailures').length > 0]).toEqual([2, true]);

  aws.sns.topics[TOPIC] = [];
  await sim.advance(3 * MINUTE);
  expect([events.length, aws.sns.topics[TOPIC].map(({ Message }) => Message)]).toEqual([
    2,
    events.map(({ text }) => text),
  ]);
});

it('pages for a blocked drain and a waiting wave but not for a drained node, in the published shapes', async () => {
  const documents = [
    rule('out', { match: { states: ['maintenance'] }, drain: true }),
    fleet({ waves: { manual: [1] } }),
    cluster('ams', { wave: 1 }),
  ];
  const { sim, fra, event, events, messages } = await listening(documents);
  fra.addPods('ReplicaSet/cache', ['n1'], { volumes: [{ name: 'v', emptyDir: {} }] });
  await sim.send([0, 1].map((index) => event(index, { state: 'maintenance' })));
  await sim.advance(2 * MINUTE);
  await sim.pushInWaves(...RULES, ...documents, rule('more', { labels: { more: 'yes' } }));
  await sim.advance(10 * MINUTE);

  expect(messages.map(({ Subject }) => Subject)).toEqual([
    'nodesync: Drain Blocked in fra',
    'nodesync: Wave Waiting in test',
  ]);
  const byType = {
    'Node Drained': events.find(({ node }) => node === 'n0'),
    'Drain Blocked': events.find(({ node }) => node === 'n1'),
    'Wave Waiting': events.find(({ wave }) => wave === 1),
  };
  expect([events.length, byType['Wave Waiting'].command]).toEqual([3, 'nodesync promote']);
  expect(Object.entries(byType).map(([type, detail]) => fits(type, detail))).toEqual([true, true, true]);
  expect(fits('Drain Blocked', byType['Node Drained'])).toBe(false);
});

it('pages for a halted rollout, with its node, cause and command', async () => {
  const site = await listening();
  await failCanary(site, 'it exited \u001b[2J');
  const { events, messages } = site;
  expect(messages).toEqual([{ Subject: 'nodesync: Rollout Halted in fra', Message: events[0].text }]);
  expect(events[0].text).toMatch(/^fra: [^]*n0[^]*it exited[^]*nodesync rollout/);
  expect([fits('Rollout Halted', events[0]), events[0].text.includes('\u001b')]).toEqual([true, false]);
});

it("keeps an operator's reason to plain text on one line", async () => {
  const { sim, fra, messages } = await listening();
  fra.addPods('ReplicaSet/cache', ['n1'], { volumes: [{ name: 'v', emptyDir: {} }] });
  const chosen = [{ entry: await sim.deployment.clusters.get('fra'), nodes: ['n1'] }];
  await startMaintenance(sim.deployment, chosen, { by: 'me', reason: 'BIOS\u001b[2J\nRun: evil', allow: [] });
  await sim.advance(2 * MINUTE);
  expect(messages).toMatchObject([{ Message: expect.stringMatching(/BIOS.*evil/) }]);
  expect(messages[0].Message).not.toContain('\u001b');
});
