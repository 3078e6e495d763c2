import { chmodSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, statSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { Host } from '../../../lib/agent/host/host.ts';
import { mergedText, originalBehind } from '../../../lib/agent/config/main-file.ts';
import { runOnHost } from '../../../lib/agent/host/shell.ts';
import { StateFile } from '../../../lib/agent/state.ts';
import { kubeletRevision, kubeletText } from '../../../lib/kubelet/revision.ts';

let root;
beforeEach(() => void (root = mkdtempSync(join(tmpdir(), 'nodesync-test-'))));
afterEach(() => rmSync(root, { recursive: true }));

test('a write follows absolute links within the host root, and keeps the permissions', () => {
  const real = join(root, 'data', 'config');
  mkdirSync(join(root, 'data'));
  writeFileSync(real, 'old');
  chmodSync(real, 0o644);
  symlinkSync('/data', join(root, 'kubelet'));

  new Host(root).write('/kubelet/config', 'new');

  expect([readFileSync(real, 'utf8'), statSync(real).mode & 0o777]).toEqual(['new', 0o644]);
  expect(readdirSync(join(root, 'data'))).toEqual(['config']);
});

test('state keeps the fields of a newer agent', () => {
  const good = { revision: 'r', text: '{}', signature: 's' };
  const state = { v: 1, good, launch: { args: [], folder: '/', user: 'u' }, profile: { os: 'x' } };
  writeFileSync(join(root, 'state.json'), JSON.stringify(state));
  const outcome = { id: 'p', state: 'applied' };

  new StateFile(new Host(root), '/').save({ outcome });

  expect(JSON.parse(readFileSync(join(root, 'state.json'), 'utf8'))).toEqual({ ...state, outcome });
});

test('damaged state is refused, not overwritten', () => {
  writeFileSync(join(root, 'state.json'), '{"v": 1, "good": 5}');
  expect(() => new StateFile(new Host(root), '/')).toThrow('/state.json is damaged');
});

test('a command that hangs is ended', async () => {
  const command = { script: 'exec sleep 30', outputFile: join(root, 'output'), timeout: 1000 };
  await expect(runOnHost(new Host('/'), command)).rejects.toThrow('did not finish within 1s');
});

describe('a main file', () => {
  const fields = { maxPods: 50, evictionHard: { 'memory.available': '1Gi' } };
  const layer = { revision: kubeletRevision(fields), text: kubeletText(fields) };
  const record = { path: '/config', original: '# Theirs.\nmaxPods: 110\nfailSwapOn: no\n', layers: [layer] };
  const merged = JSON.parse(mergedText(record, layer));

  test('keeps its own values, and the default thresholds', () => {
    expect(merged).toMatchObject({
      maxPods: 50,
      failSwapOn: false,
      evictionHard: { 'memory.available': '1Gi', 'nodefs.available': '10%' },
    });
    expect(originalBehind(mergedText(record, layer), record)).toBe(record.original);
  });

  test('that was written anew is the new original', () => {
    expect(originalBehind('# Upgraded.\nmaxPods: 120\n', record)).toBe('# Upgraded.\nmaxPods: 120\n');
  });

  test('that was edited in place keeps the edit, but not our values, as its original', () => {
    const edited = JSON.stringify({ ...merged, eventBurst: 5 });
    expect(JSON.parse(originalBehind(edited, record))).toEqual({
      maxPods: 110,
      failSwapOn: false,
      eventBurst: 5,
    });
  });
});
