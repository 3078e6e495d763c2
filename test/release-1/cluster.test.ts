// What release 1 stored, and the upgrade from it. See README.md in this folder before changing anything here.
// One file, so that one API server serves both.
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { names } from '../support/documents.ts';
import { eventually } from '../support/eventually.ts';
import { nodeRequests, writes } from '../support/proxy.ts';
import { expectToContain } from './support/contains.ts';
import { deploy } from './support/deployment.ts';
import { STAGES, entriesOf, fixturePath, readFixture, readStage } from './support/fixtures.ts';
import { drain, runWithKubeconfig } from './support/local-commands.ts';
import { deliver, enqueue } from './support/queues.ts';
import { startSite } from './support/site.ts';
import { tellStory } from './support/story.ts';
import { itemsOf, unbatched, writeTable } from './support/table.ts';
import { movedToNow } from './support/times.ts';

let site;
beforeAll(async () => {
  site = await startSite();
});
afterAll(() => site?.stop());

describe('from the same inputs as release 1, this build', () => {
  let story;
  beforeAll(async () => {
    story = await tellStory(site);
  });

  it.each(STAGES)('stores the same items, Nodes, ConfigMaps and agent files at the stage "%s"', (name) => {
    const comparable = (stage) => ({
      table: unbatched(itemsOf(stage)),
      ...Object.fromEntries(Object.entries(stage).filter(([key]) => /^(node|configmap|host) /.test(key))),
    });
    expectToContain(comparable(story.stages[name]), comparable(readStage(name)));
  });

  it('queues the same messages', () => {
    expectToContain(story.messages, Object.values(readFixture('messages')));
  });

  it('publishes the same placements, and gives cluster sources the same ids', () => {
    expectToContain(story.others, readFixture('others'));
  });

  it('gives the same JSON and exit statuses for a deployment', () => {
    expectToContain(story.commands, readFixture('commands-deployment'));
  });

  it('gives the same JSON and exit statuses with a kubeconfig, and leaves the same on the nodes', async () => {
    const { commands, stored } = await runWithKubeconfig(site);
    expectToContain(commands, readFixture('commands-kubeconfig'));
    expectToContain(stored, readFixture('applied'));
  });

  it('tells the agent of a drain in the same way', async () => {
    expectToContain(await drain(site), readFixture('drained'));
  });
});

describe("taking over release 1's table and Nodes, this build", () => {
  const HOLD = readStage('held')['item status | fra'].data.hold.id;
  let d;

  /** Returns the stage. Its queued messages are for the test to deliver. */
  async function upgradeAt(name) {
    const captured = readStage(name);
    const stage = movedToNow(captured, captured.at);
    [d] = await Promise.all([deploy(site), site.restore(stage)]);
    await writeTable(d, itemsOf(stage));
    return stage;
  }
  afterEach(async () => {
    await d?.stop();
    d = undefined;
    await site.clear();
  });

  const nodeWrites = () => writes({ requests: nodeRequests(site.proxy) }).map(({ path }) => path);
  const racks = () => Promise.all(names(6).map(async (name) => (await site.cluster.labels(name)).rack));
  const queuedIn = (stage) => entriesOf(stage, 'queued').map(([, message]) => message);

  async function expectReleased() {
    await eventually(async () => {
      expect([await racks(), (await d.status('fra')).hold]).toEqual([Array(6).fill('r2'), null]);
    });
    expect(await site.cluster.labels('n0')).toEqual({ rack: 'r2' });
  }

  it('writes to no Node, keeps its revision numbers, and reads its history', async () => {
    const stage = await upgradeAt('settled');
    await d.tick();
    await d.sweep();
    const pushed = await d.cli('push', '-c', fixturePath('config'), '-o', 'json');
    expect(pushed.json).toMatchObject({ revision: 2, changed: false });
    await d.sweep();
    expect(await d.status('fra')).toMatchObject({ inSync: 9, hold: null, kubelet: { upToDate: 3 } });
    expect(nodeWrites()).toEqual([]);
    expectToContain(
      await site.note(),
      Object.fromEntries(Object.entries(stage).filter(([key]) => /^configmap /.test(key))),
    );

    const history = await d.cli('history', 'w-1', '-o', 'json');
    expectToContain(history.json, readFixture('commands-deployment')['history w-1'].json);
  });

  it('keeps a hold under its id, and releases it on approval', async () => {
    await upgradeAt('held');
    await d.tick();
    await d.sweep();
    expect([(await d.status('fra')).hold, nodeWrites()]).toMatchObject([{ id: HOLD, nodes: 6 }, []]);
    expect((await d.cli('approve', HOLD)).status).toBe(0);
    await expectReleased();
  });

  it('releases a hold that is approved before its own first pass', async () => {
    await upgradeAt('held');
    expect((await d.cli('approve', HOLD)).status).toBe(0);
    await expectReleased();
  });

  it('carries out an approval that release 1 had stored', async () => {
    const stage = await upgradeAt('approved');
    expect(await racks()).toEqual(Array(6).fill('r1'));
    for (const wakeUp of queuedIn(stage)) await enqueue(d, wakeUp);
    await expectReleased();
  });

  it('judges an import whole of which release 1 had stored half', async () => {
    const stage = await upgradeAt('importing');
    await d.sweep();
    expect([(await d.status('fra')).hold, nodeWrites()]).toEqual([null, []]);
    for (const part of queuedIn(stage)) await enqueue(d, part);
    await eventually(async () => expect((await d.status('fra')).hold).toMatchObject({ id: HOLD, nodes: 6 }));
    expect(nodeWrites()).toEqual([]);
  });

  it('carries on a rollout, and restarts no kubelet twice', async () => {
    const stage = await upgradeAt('rolling');
    const pointers = (noted) =>
      ['w-1', 'w-2', 'w-3'].map((name) => noted[`node ${name}`].annotations['nodesync.io/kubelet-config']);
    await d.sweep();
    expect(nodeWrites()).toEqual([]);

    const hosts = [...site.hosts.values()].sort((a, b) => a.name.localeCompare(b.name));
    for (const host of hosts) host.startAgent();
    await eventually(async () => {
      await d.sweep();
      expect((await d.status('fra')).kubelet.upToDate).toBe(3);
    });
    const [done, underWay] = pointers(stage);
    const { revision, basis } = pointers(readStage('settled'))[2];
    expect(pointers(await site.note())).toMatchObject([done, underWay, { revision, basis }]);
    expect(hosts.map((host) => host.restarts())).toEqual([0, 1, 1]);
  });

  it("goes on with the soak in an agent's state file, and restarts nothing", async () => {
    const stored = readFixture('applied');
    await site.restore(stored);
    const host = site.hosts.get('soaking');
    // A new id with no soak, so that the answer comes from this agent and at once.
    const pointer = await host.point({ revision: stored['host soaking'].state.attempt.target.revision });
    host.startAgent();
    expect([(await host.reaches(pointer, 'applied')).current, host.restarts()]).toEqual([
      pointer.revision,
      0,
    ]);
  });

  it("stays halted by a failed canary, and reads release 1's set-aside and packed messages", async () => {
    await upgradeAt('failed');
    await d.sweep();
    expect([(await d.status('fra')).kubelet.failed, nodeWrites()]).toEqual([1, []]);

    // One comes from the dead-letter queue. The packed one is set aside anew, which takes unpacking it.
    const messages = Object.values(readFixture('messages'));
    await enqueue(
      d,
      messages.find(({ queue, attribute }) => queue === 'dead' && !attribute.packed),
    );
    await deliver(
      d,
      messages.find(({ queue, attribute }) => queue === 'events' && attribute?.packed),
    );
    const listed = await d.cli('redrive', '--limit', '2', '-o', 'json');
    expectToContain(listed.json.messages, readFixture('commands-deployment')['redrive --send'].json.messages);
  });
});
