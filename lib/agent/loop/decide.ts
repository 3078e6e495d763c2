// Decides what a pointer calls for. Nothing here changes the node.
import { ClusterError } from '../../kubernetes/errors.ts';
import type { Pointer } from '../../model/stored/kubelet-annotations.ts';
import { messageOf } from '../../util/problem.ts';
import { fetchRevision } from '../cluster/revisions.ts';
import { fieldsOf } from '../config/fields.ts';
import { isAllOverridden } from '../config/overrides.ts';
import { protectedChanges } from '../config/protection.ts';
import type { Context } from '../context.ts';
import { staleCheckpoints, staticPoliciesIn } from '../host/checkpoints.ts';
import type { Layer } from '../state.ts';

export type Decision =
  | { action: 'apply'; target: Layer; staleCheckpoints: string[] }
  // Flags override all that changes, so the file is written and the kubelet is left running.
  | { action: 'write'; target: Layer }
  | { action: 'drain' | 'refuse' | 'retry'; reason: string };

export async function decide(pointer: Pointer, context: Context): Promise<Decision> {
  const { store, files, kubelet } = context;
  try {
    const isRunning = kubelet.find() !== undefined;
    const { good, attempt } = store.state;
    const target = await layerFor(pointer.revision, context);
    const isSettled = isRunning && !attempt && files.differing(good).length === 0;
    if (isSettled && isAllOverridden(fieldsOf(good), fieldsOf(target), kubelet.flags))
      return { action: 'write', target };
    requireBootable(target, context);
    const stale = staleCheckpoints(files.effective(attempt ? attempt.target : good), files.effective(target));
    if (stale.length > 0 && pointer.drain !== 'done') {
      return { action: 'drain', reason: stale.map(({ reason }) => reason).join('; ') };
    }
    const leftOver = attempt?.staleCheckpoints ?? [];
    return { action: 'apply', target, staleCheckpoints: [...leftOver, ...stale.map(({ file }) => file)] };
  } catch (thrown) {
    // Retry after an API error, which is no fault of the revision. Refuse after any other.
    return { action: thrown instanceof ClusterError ? 'retry' : 'refuse', reason: messageOf(thrown) };
  }
}

/** Where a boot drops our settings, the kubelet would exit on the checkpoint of our policy, and start no agent. */
function requireBootable(target: Layer, { kubelet, files }: Context): void {
  const { name = '', advice, resetsEtcAtBoot } = kubelet.profile;
  if (!resetsEtcAtBoot || kubelet.configDir) return;
  const policies = (layer: Layer): string => staticPoliciesIn(files.effective(layer)).join();
  if (policies(target) === policies(null)) return;
  throw new Error(
    `${name} writes the kubelet's file anew at boot, where another CPU or memory manager policy would strand the node. ${advice}`,
  );
}

async function layerFor(revision: string | null, { store, api, files, options }: Context): Promise<Layer> {
  const { good, previous } = store.state;
  if (revision === null) return null;
  if (revision === good?.revision) return good;

  const layer = revision === previous?.revision ? previous : await fetchRevision(api, revision);
  const changesFrom = (base: Layer): string[] => protectedChanges(fieldsOf(layer), files.effective(base));
  // A protected field may keep its present value or return to the node's original one.
  const fromOriginal = changesFrom(null);
  const refused = changesFrom(good).filter(
    (name) => fromOriginal.includes(name) && !options.allowedFields.includes(name),
  );
  if (refused.length === 0) return layer;
  const flags = refused.map((name) => `--allow-field ${name}`).join(' ');
  throw new Error(
    `the revision changes protected fields (${refused.join(', ')}), which needs an agent run with ${flags}`,
  );
}
