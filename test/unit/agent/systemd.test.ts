import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Host } from '../../../lib/agent/host/host.ts';
import { Kubelet } from '../../../lib/agent/host/kubelet.ts';
import { StateFile } from '../../../lib/agent/state.ts';

test("by default the kubelet's own unit is restarted, and asked for its reason", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'nodesync-test-'));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  // Only these stand-ins are on the path, so the machine's own systemd is out of reach.
  const standIn = (name, script) =>
    writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  standIn('systemctl', `echo "$@" >> '${folder}/calls'`);
  standIn('journalctl', 'echo "Error: asked about $2"');
  vi.stubEnv('PATH', folder);
  const host = new Host('/');
  const store = new StateFile(host, folder);
  store.save({ launch: { args: [], folder: '/', unit: 'snap.kubelet.daemon.service' } });
  const kubelet = new Kubelet({ stateDir: folder, healthTimeout: 5000 }, host, store);

  await kubelet.restart();

  expect(readFileSync(join(folder, 'calls'), 'utf8')).toBe(
    'reset-failed snap.kubelet.daemon.service\nrestart snap.kubelet.daemon.service\n',
  );
  expect(await kubelet.exitReason()).toBe('Error: asked about snap.kubelet.daemon.service');
});
