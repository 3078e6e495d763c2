import type { KubeletFields } from '../model/stored/kubelet-annotations.ts';
import { parseGoDuration } from '../util/duration.ts';
import { entriesOf } from '../util/json.ts';
import { didYouMean } from '../util/text.ts';
import type { FieldIssue } from '../util/validation.ts';
import { KNOWN_GATES } from './feature-gate-names.ts';
import type { FieldName, KubeletSettings } from './schema.ts';

interface GatedField {
  field: FieldName;
  gate: string;
  /** The minor version from which the gate is on by default. */
  onFrom: number;
  isUsed?: (settings: KubeletSettings, minor: number) => unknown;
}

/** The minor version in which each option left alpha; 37 stands for "not in any that we know". */
const CPU_OPTIONS_BETA_FROM = [
  ['distribute-cpus-across-numa', 33],
  ['strict-cpu-reservation', 33],
  ['prefer-align-cpus-by-uncorecache', 34],
  ['align-by-socket', 37],
  ['distribute-cpus-across-cores', 37],
] as const;

const GATED_FIELDS: GatedField[] = [
  ...CPU_OPTIONS_BETA_FROM.map(([option, onFrom]): GatedField => ({
    field: 'cpuManagerPolicyOptions',
    gate: 'CPUManagerPolicyAlphaOptions',
    onFrom,
    isUsed: ({ cpuManagerPolicyOptions }, minor) => minor < onFrom && cpuManagerPolicyOptions?.[option],
  })),
  { field: 'serverTLSBootstrap', gate: 'RotateKubeletServerCertificate', onFrom: 12 },
  { field: 'enableSystemLogQuery', gate: 'NodeLogQuery', onFrom: 36 },
  { field: 'imagePullCredentialsVerificationPolicy', gate: 'KubeletEnsureSecretPulledImages', onFrom: 35 },
  {
    field: 'shutdownGracePeriod',
    gate: 'GracefulNodeShutdown',
    onFrom: 21,
    isUsed: ({ shutdownGracePeriod = '' }) => parseGoDuration(shutdownGracePeriod),
  },
  {
    field: 'crashLoopBackOff',
    gate: 'KubeletCrashLoopBackOffMax',
    onFrom: 35,
    isUsed: ({ crashLoopBackOff }) => crashLoopBackOff?.maxContainerRestartPeriod,
  },
  {
    field: 'cpuCFSQuotaPeriod',
    gate: 'CustomCPUCFSQuotaPeriod',
    onFrom: 36,
    isUsed: ({ cpuCFSQuotaPeriod = '' }) => parseGoDuration(cpuCFSQuotaPeriod) !== 100,
  },
  {
    field: 'memoryReservationPolicy',
    gate: 'MemoryQoS',
    onFrom: 37,
    isUsed: ({ memoryReservationPolicy }) => memoryReservationPolicy === 'TieredReservation',
  },
];

/** Fields whose gate is off. Without a version, only gates that are switched off by name count. */
export function gateErrors(settings: KubeletSettings, minor = Infinity): FieldIssue[] {
  return GATED_FIELDS.filter(({ field, isUsed }) => settings[field] && (!isUsed || isUsed(settings, minor)))
    .filter(({ gate, onFrom }) => !(settings.featureGates?.[gate] ?? minor >= onFrom))
    .map(({ field, gate }) => ({ path: [field], message: `needs featureGates: {${gate}: true}` }));
}

/** Only warnings, because the gate may belong to another release than the one we know. */
export function gateWarnings({ featureGates }: KubeletFields): FieldIssue[] {
  return entriesOf(featureGates)
    .filter(([gate]) => !KNOWN_GATES.has(gate))
    .map(([gate]) => ({
      path: ['featureGates', gate],
      message: `is not a gate of kubelet 1.34, and a kubelet exits on a gate it does not know${didYouMean(gate, KNOWN_GATES)}`,
    }));
}
