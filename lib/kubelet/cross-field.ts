// Checks of fields that depend on each other. The node's main file cannot be read from here, so a field that is
// not given is taken to have the kubelet's default, and the message asks for it to be set.
import { MINUTE, parseGoDuration } from '../util/duration.ts';
import type { FieldIssue } from '../util/validation.ts';
import { parseQuantity } from '../model/k8s/resources.ts';
import { EVICTION_SIGNALS } from './schema-resources.ts';
import type { FieldName, KubeletSettings } from './schema.ts';

type Issues = Generator<FieldIssue>;

const issue = (field: FieldName, message: string): FieldIssue => ({ path: [field], message });
const ms = (duration = ''): number => parseGoDuration(duration) ?? 0;
const amount = (quantity = ''): number => parseQuantity(quantity) ?? 0;

/** These two percentages switch an eviction threshold off. */
const isOff = (threshold: string): boolean => threshold === '0%' || threshold === '100%';

function otherField(field: FieldName, given: string | number | undefined, usual: string | number): string {
  return given === undefined ? `${field}, which defaults to ${usual}; set that too` : `${field} (${given})`;
}

function* imageRules(settings: KubeletSettings): Issues {
  const { imageGCHighThresholdPercent: high, imageGCLowThresholdPercent: low } = settings;
  if (high !== undefined && high <= (low ?? 80)) {
    yield issue(
      'imageGCHighThresholdPercent',
      `must be above ${otherField('imageGCLowThresholdPercent', low, 80)}`,
    );
  } else if (high === undefined && (low ?? 0) >= 85) {
    yield issue(
      'imageGCLowThresholdPercent',
      `must be below ${otherField('imageGCHighThresholdPercent', high, 85)}`,
    );
  }
  const { imageMinimumGCAge: youngest, imageMaximumGCAge: oldest } = settings;
  if (ms(oldest) > 0 && ms(oldest) <= (ms(youngest) || 2 * MINUTE)) {
    yield issue('imageMaximumGCAge', `must be above ${otherField('imageMinimumGCAge', youngest, '2m')}`);
  }
  if ((settings.maxParallelImagePulls ?? 1) > 1 && settings.serializeImagePulls !== false) {
    yield issue('maxParallelImagePulls', 'above 1 needs serializeImagePulls: false');
  }
  const usesAllowlist = settings.imagePullCredentialsVerificationPolicy === 'NeverVerifyAllowlistedImages';
  if (settings.preloadedImagesVerificationAllowlist?.length && !usesAllowlist) {
    const needed = 'imagePullCredentialsVerificationPolicy: NeverVerifyAllowlistedImages';
    yield issue('preloadedImagesVerificationAllowlist', `needs ${needed}`);
  }
}

function* evictionRules({ evictionSoft, evictionSoftGracePeriod }: KubeletSettings): Issues {
  for (const signal of EVICTION_SIGNALS) {
    const threshold = evictionSoft?.[signal];
    if (threshold !== undefined && !isOff(threshold) && evictionSoftGracePeriod?.[signal] === undefined) {
      yield {
        path: ['evictionSoft', signal],
        message: `needs a period for ${signal} in evictionSoftGracePeriod`,
      };
    }
  }
}

function* shutdownRules(settings: KubeletSettings): Issues {
  const { shutdownGracePeriod: total, shutdownGracePeriodCriticalPods: critical } = settings;
  if (ms(critical) > ms(total)) {
    yield issue(
      'shutdownGracePeriodCriticalPods',
      `must not exceed ${otherField('shutdownGracePeriod', total, '0s')}`,
    );
  }
  if (settings.shutdownGracePeriodByPodPriority?.length && ms(total) > 0) {
    yield issue('shutdownGracePeriodByPodPriority', 'cannot be combined with shutdownGracePeriod');
  }
}

function* enforcementRules(settings: KubeletSettings): Issues {
  const enforced: string[] = settings.enforceNodeAllocatable ?? ['pods'];
  const kinds = enforced.map((kind) => kind.replace('-compressible', ''));
  if (new Set(kinds).size < kinds.length)
    yield issue('enforceNodeAllocatable', 'names one reservation twice');
  if (kinds.includes('none') && kinds.length > 1)
    yield issue('enforceNodeAllocatable', 'none must stand alone');
  if (settings.cgroupsPerQOS === false && kinds.some((kind) => kind !== 'none')) {
    yield issue('cgroupsPerQOS', 'false needs enforceNodeAllocatable: [none]');
  }
  for (const owner of ['system', 'kube'] as const) {
    const cgroup = `${owner}ReservedCgroup` as const;
    if (kinds.includes(`${owner}-reserved`) && !settings[cgroup]) {
      yield issue('enforceNodeAllocatable', `${owner}-reserved needs ${cgroup}`);
    }
    if (settings.reservedSystemCPUs && settings[cgroup]) {
      yield issue('reservedSystemCPUs', `cannot be combined with ${cgroup}`);
    }
  }
  if (settings.systemCgroups && !settings.cgroupRoot) yield issue('systemCgroups', 'needs cgroupRoot');
}

const CLASHING_CPU_OPTIONS = [
  ['full-pcpus-only', 'distribute-cpus-across-cores'],
  ['distribute-cpus-across-numa', 'distribute-cpus-across-cores'],
  ['prefer-align-cpus-by-uncorecache', 'distribute-cpus-across-cores'],
  ['prefer-align-cpus-by-uncorecache', 'distribute-cpus-across-numa'],
] as const;

function* cpuManagerRules(settings: KubeletSettings): Issues {
  const isStatic = settings.cpuManagerPolicy === 'static';
  const reserved = amount(settings.kubeReserved?.cpu) + amount(settings.systemReserved?.cpu);
  if (isStatic && reserved === 0 && !settings.reservedSystemCPUs) {
    yield issue(
      'cpuManagerPolicy',
      'static needs reservedSystemCPUs, or cpu in kubeReserved or systemReserved',
    );
  }
  if (!isStatic && Object.keys(settings.cpuManagerPolicyOptions ?? {}).length > 0) {
    yield issue('cpuManagerPolicyOptions', 'needs cpuManagerPolicy: static');
  }
  for (const pair of CLASHING_CPU_OPTIONS) {
    if (pair.every((option) => /^[t1]/i.test(settings.cpuManagerPolicyOptions?.[option] ?? '')))
      yield issue('cpuManagerPolicyOptions', `cannot have both ${pair.join(' and ')}`);
  }
}

function* memoryManagerRules(settings: KubeletSettings): Issues {
  const { reservedMemory = [], kubeReserved, systemReserved, evictionHard } = settings;
  const slots = reservedMemory.flatMap(({ numaNode, limits }) =>
    Object.keys(limits).map((kind) => `${numaNode} ${kind}`),
  );
  if (new Set(slots).size < slots.length) yield issue('reservedMemory', 'reserves twice on one NUMA node');
  if (settings.memoryManagerPolicy !== 'Static') return;

  // The kubelet wants each kind to add up to the same kind in kubeReserved and systemReserved, which take no huge pages.
  if (slots.some((slot) => slot.includes('hugepages-')))
    yield issue(
      'reservedMemory',
      'cannot hold huge pages under the Static policy: the kubelet exits on them',
    );
  const total = reservedMemory.reduce((sum, { limits }) => sum + amount(limits.memory), 0);
  const parts = [kubeReserved?.memory, systemReserved?.memory, evictionHard?.['memory.available']];
  const known = parts.reduce((sum, part) => sum + amount(part), 0);
  // The main file may supply a missing part, and a percentage depends on the machine.
  const isComplete = parts.every((part) => part !== undefined && (isOff(part) || !part.endsWith('%')));
  if (total === 0) yield issue('memoryManagerPolicy', 'Static needs memory in reservedMemory');
  else if (isComplete ? total !== known : total < known) {
    const sum = 'the memory in kubeReserved, systemReserved and evictionHard';
    yield issue('reservedMemory', `must add up to ${sum} (${known / 2 ** 20}Mi), found ${total / 2 ** 20}Mi`);
  }
}

function* serverRules(settings: KubeletSettings): Issues {
  if (settings.enableSystemLogQuery && settings.enableSystemLogHandler === false) {
    yield issue('enableSystemLogQuery', 'needs enableSystemLogHandler: true');
  }
  if (settings.logging?.format === 'json' && settings.logging.vmodule?.length) {
    yield { path: ['logging', 'vmodule'], message: 'works only with the text format' };
  }
}

const RULES = [
  imageRules,
  evictionRules,
  shutdownRules,
  enforcementRules,
  cpuManagerRules,
  memoryManagerRules,
  serverRules,
];

export const crossFieldErrors = (settings: KubeletSettings): FieldIssue[] =>
  RULES.flatMap((rule) => [...rule(settings)]);
