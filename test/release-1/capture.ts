// Writes the fixtures. It was run at commit 9fdbf1e, which is release 1, with this folder added:
//
//   npm run build && npx vitest run --config test/release-1/capture.config.ts
//
// A test that fails is never mended by capturing again, so this refuses to run on any other source.
// The inputs are fixtures/config, fixtures/every-field and fixtures/machines.yaml.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { it, onTestFinished } from 'vitest';
import { fixturePath, writeFixture, writeStages } from './support/fixtures.ts';
import { drain, runOffline, runWithKubeconfig } from './support/local-commands.ts';
import { describePackage } from './support/package.ts';
import { startSite } from './support/site.ts';
import { tellStory } from './support/story.ts';

const SOURCE = ['lib', 'functions', 'infra', 'schemas', 'package.json'];

it('captures release 1', async () => {
  execFileSync('git', ['diff', '--quiet', '9fdbf1e', '--', ...SOURCE]);
  const site = await startSite();
  onTestFinished(site.stop);
  mkdirSync(fixturePath('stages'), { recursive: true });

  const { stages, commands, messages, others } = await tellStory(site);
  writeStages(stages);
  writeFixture('commands-deployment', commands);
  writeFixture('messages', messages);
  writeFixture('others', others);

  const direct = await runWithKubeconfig(site);
  writeFixture('commands-kubeconfig', direct.commands);
  writeFixture('applied', direct.stored);
  writeFixture('drained', await drain(site));
  writeFixture('commands-offline', await runOffline());
  writeFixture('construct', describePackage());

  const schema = (name) => [name, JSON.parse(readFileSync(`schemas/${name}.json`, 'utf8'))];
  writeFixture('schemas', Object.fromEntries(['config', 'event', 'placement-event'].map(schema)));
});
