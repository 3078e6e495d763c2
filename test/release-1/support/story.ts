// A deployment's life, told to whichever build is in dist/. Release 1's answers are the fixtures.
// Messages are delivered by hand and passes are asked for, so that every stage is the same in every run.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { file, newFolder } from '../../support/cli.ts';
import { deletion, names, upsert } from '../../support/documents.ts';
import { eventually } from '../../support/eventually.ts';
import { BREAKING } from '../../support/kubelet-stand-in.ts';
import { blur } from './blur.ts';
import { commandLog } from './commands.ts';
import { deploy } from './deployment.ts';
import { fixturePath } from './fixtures.ts';
import { deliver } from './queues.ts';
import { readTable } from './table.ts';

const BY_HAND = ['events', 'work'];

export async function tellStory(site) {
  const d = await deploy(site);
  try {
    const story = new Story(site, d);
    await story.begin();
    await story.rollOut();
    await story.inspect();
    await story.holdAndApprove();
    await story.steer();
    await story.failCanary();
    return await story.end();
  } catch (cause) {
    const complaints = d.logs.filter(({ level }) => level === 'WARN' || level === 'ERROR');
    throw new Error(`the story broke off; the functions logged ${JSON.stringify(complaints.slice(-5))}`, {
      cause,
    });
  } finally {
    await d.stop();
    await site.clear();
  }
}

class Story {
  stages = {};
  agents = {};

  constructor(site, d) {
    Object.assign(this, { site, d, run: commandLog(d.env), admin: ['--kubeconfig', site.world.kubeconfig] });
    d.queues.withheld = BY_HAND;
  }

  async note(name, queued = []) {
    const items = (await readTable(this.d)).map(({ pk, sk, ...rest }) => [`item ${pk} | ${sk}`, rest]);
    const messages = queued.map((message, index) => [`queued ${index}`, message]);
    const stored = { ...Object.fromEntries([...items, ...messages]), ...(await this.site.note()) };
    this.stages[name] = { at: Date.now(), ...stored };
  }

  /** The messages with events that a step sends. */
  async eventsOf(step) {
    const from = this.d.queues.sent.length;
    await step();
    return this.d.queues.sent.slice(from).filter(({ queue, delayed }) => queue === 'events' && !delayed);
  }

  async ingest(...messages) {
    for (const message of messages) await deliver(this.d, message);
  }

  produce(body) {
    return this.ingest({ queue: 'events', body: JSON.stringify(body) });
  }

  /** A full pass. Wake-ups flow meanwhile, and during a step before it that waits for passes of its own. */
  async sweep(step?) {
    this.d.queues.withheld = ['events'];
    await step?.();
    await this.d.sweep();
    this.d.queues.withheld = BY_HAND;
  }

  async sweepUntil(phases) {
    await eventually(async () => {
      await this.sweep();
      expect((await this.d.status('fra')).kubelet.phases).toMatchObject(phases);
    });
  }

  async begin() {
    const { site, d, run } = this;
    for (const name of ['w-1', 'w-2', 'w-3']) this.agents[name] = (await site.addHost(name)).startAgent();
    await site.cluster.patchNode('w-1', { metadata: { labels: { team: 'search', theirs: 'kept' } } });
    await Promise.all([...names(6), 'stranger'].map((name) => site.cluster.addNode(name)));

    await run.json('push (every field)', '--now', '-c', fixturePath('every-field'));
    await run.json('push', '--now', '-c', fixturePath('config'));
    await this.ingest(...(await this.eventsOf(() => d.tick())));
    await this.ingest(...(await this.eventsOf(() => run.json('send', '-i', fixturePath('machines.yaml')))));
    for (const host of site.hosts.values()) await host.reaches(undefined, 'idle');
    await this.note('stored');
  }

  /** The rollout stands still where one node is done, one has its pointer, and one waits. */
  async rollOut() {
    await this.agents['w-2'].stop();
    await this.sweepUntil({ current: 1, updating: 1, waiting: 1 });
    await this.sweep();
    await this.note('rolling');
    await this.run.json('rollout status (under way)');

    this.site.hosts.get('w-2').startAgent();
    await this.sweepUntil({ current: 3 });
    // No source lists this cluster, which is the failure that its status then records.
    await deliver(
      this.d,
      this.d.queues.sent.find(({ group }) => group === 'ams'),
    );
    await this.note('settled');
  }

  async inspect() {
    const { run, admin } = this;
    await Promise.all([
      run.json('status'),
      run.json('plan (stored inventory)', ...admin),
      run.json('explain w-1', ...admin),
      run.json('history w-1'),
      run.json('placement'),
      run.json('cluster list'),
      run.json('push --list'),
      run.json('approve 00000000'),
    ]);
    await this.sweep(() => run.json('cluster check fra'));
    await this.sweep(() => run.json('sweep fra'));
  }

  /** Records this large go three to a message. The guard would let three nodes through, and holds six. */
  async holdAndApprove() {
    const { d, run } = this;
    const attributes = { padding: 'x'.repeat(60_000) };
    const moved = file(names(6).map((name) => ({ name, cluster: 'fra', rack: 'r2', attributes })));
    const parts = await this.eventsOf(() => run.json('send (in two parts)', '-i', moved));
    const [first, ...rest] = parts.sort((a, b) => a.attribute.part[1] - b.attribute.part[1]);
    await this.ingest(first);
    await this.sweep();
    await this.note('importing', rest);

    await this.ingest(...rest);
    await this.sweep();
    await this.note('held');
    const [{ clusters }] = await Promise.all([
      run.json('status fra (held)'),
      run.json('plan (held)', ...this.admin),
    ]);

    const from = d.queues.sent.length;
    const approving = run.json('approve', clusters[0].hold.id);
    await eventually(() =>
      expect(d.queues.sent.slice(from)).toContainEqual(expect.objectContaining({ queue: 'work' })),
    );
    await this.note('approved', d.queues.sent.slice(from));
    await this.sweep();
    await approving;
  }

  async steer() {
    const { d, run } = this;
    await this.produce(deletion('not-joined'));
    await this.produce(upsert({ name: 'by-version', cluster: 'São Paulo' }, { version: 7, force: true }));
    await this.produce(upsert({ name: 'by-time' }, { time: '2020-01-01T00:00:00.000001Z', source: 'cmdb' }));
    await this.produce([deletion('by-version', { version: 6 }), { type: 'machine.renamed' }]);
    await this.produce({ type: 'machine.upserted', padding: 'x'.repeat(245_000) });
    await run.json('redrive --send');

    await this.sweep(async () => {
      await run.json('placement move gpu b');
      await Promise.all([
        run.status('rollout skip w-3', '--cluster', 'fra'),
        run.status('rollout pause fra'),
      ]);
      await Promise.all([run.status('pause fra'), run.status('pause')]);
    });
    await this.note('steered');
    await this.sweep(async () => {
      await Promise.all([run.status('resume fra'), run.status('resume')]);
      await Promise.all([run.status('rollout resume fra'), run.status('rollout retry fra')]);
    });
    this.published = d.logs
      .filter(({ message }) => message === 'event published')
      .map(({ detail }) => detail);
  }

  async failCanary() {
    const config = newFolder();
    cpSync(fixturePath('config'), config, { recursive: true });
    const rules = join(config, 'rules.yaml');
    writeFileSync(rules, readFileSync(rules, 'utf8').replace(/maxPods: .*/, `maxPods: ${BREAKING.maxPods}`));
    await this.run.json('push (in waves)', '-c', config);
    await this.sweepUntil({ failed: 1 });
    await this.d.tick();
    await this.note('failed');
    await this.run.json('rollout status fra (failed)');
  }

  async end() {
    const { d, stages, published, run } = this;
    // Only a source that lists a cluster leaves its id in a link. One that fails is named in the tick.
    d.account.refuses = true;
    await d.tick();
    const tick = (await readTable(d)).find(({ pk, sk }) => pk === 'fleet' && sk === 'tick');
    const sourceIds = JSON.stringify(tick)
      .match(/\b(eks|secrets) [0-9a-f]{8}\b/g)
      .sort();
    const messages = [...new Map(d.queues.sent.map((one) => [JSON.stringify(blur(one)), one])).values()];
    return { stages, commands: run.results, messages, others: { published, sourceIds } };
  }
}
