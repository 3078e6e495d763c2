// Every field of KubeletConfiguration from Kubernetes 1.30 to 1.36.
import * as z from 'zod';
import { taintEffectSchema } from '../model/api/machine.ts';
import { keyFault, valueFault } from '../model/k8s/keys.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import { resourceFields } from './schema-resources.ts';
import { serverFields } from './schema-server.ts';
import {
  address,
  choice,
  duration,
  durationThat,
  flag,
  isQuantity,
  section,
  text,
  textThat,
  whole,
} from './values.ts';

const NAMESPACED_SYSCTL = /^(kernel[./](shm|msg|sem$)|(net|fs[./]mqueue)[./])/;

const shutdownPeriod = durationThat((ms) => ms === 0 || ms >= SECOND, 'a duration of 0s, or of 1s or more');
const isCleanPath = (path: string): boolean => /^((\/(?!\.\.?(\/|$))[ -.0-~]+)*|[A-Za-z]:\\.*)$/.test(path);

const podFields = {
  staticPodPath: text,
  staticPodURL: text,
  staticPodURLHeader: z.record(z.string(), z.array(text)),
  syncFrequency: duration,
  fileCheckFrequency: duration,
  httpCheckFrequency: duration,
  runOnce: z.literal(false, 'must be false: with true, the kubelet does not stay up'),
  seccompDefault: flag,
  protectKernelDefaults: flag,
  allowedUnsafeSysctls: z.array(
    textThat(
      (name) => NAMESPACED_SYSCTL.test(name),
      'a sysctl under kernel.shm, kernel.msg, kernel.sem, fs.mqueue or net',
    ),
  ),
  configMapAndSecretChangeDetectionStrategy: choice('Get', 'Cache', 'Watch'),
  crashLoopBackOff: section({
    maxContainerRestartPeriod: durationThat(
      (ms) => ms >= SECOND && ms <= 5 * MINUTE,
      'a duration from 1s to 5m',
    ),
  }),
  shutdownGracePeriod: shutdownPeriod,
  shutdownGracePeriodCriticalPods: shutdownPeriod,
  shutdownGracePeriodByPodPriority: z.array(
    z.object({ priority: whole(-(2 ** 31)), shutdownGracePeriodSeconds: whole() }),
  ),
  volumePluginDir: text,
  volumeStatsAggPeriod: duration,
  enableControllerAttachDetach: flag,
};

const runtimeFields = {
  containerRuntimeEndpoint: text,
  imageServiceEndpoint: text,
  runtimeRequestTimeout: duration,
  podLogsDir: textThat(isCleanPath, 'an absolute ASCII path without "..", "//" or a final "/"'),
  containerLogMaxSize: textThat((size) => size === '' || isQuantity(size), 'a quantity such as 10Mi'),
  containerLogMaxFiles: whole(2),
  containerLogMaxWorkers: whole(1),
  containerLogMonitorInterval: durationThat((ms) => ms >= 3 * SECOND, 'a duration of 3s or more'),
  registryPullQPS: whole(),
  registryBurst: whole(),
  serializeImagePulls: flag,
  maxParallelImagePulls: whole(1),
  imageMinimumGCAge: duration,
  imageMaximumGCAge: duration,
  imageGCHighThresholdPercent: whole(0, 100),
  imageGCLowThresholdPercent: whole(0, 100),
  imagePullCredentialsVerificationPolicy: choice(
    'NeverVerify',
    'NeverVerifyPreloadedImages',
    'NeverVerifyAllowlistedImages',
    'AlwaysVerify',
  ),
  preloadedImagesVerificationAllowlist: z.array(text),
};

const clusterFields = {
  featureGates: z.record(z.string(), flag),
  providerID: text,
  registerNode: flag,
  registerWithTaints: z.array(
    z.object({
      key: textThat((key) => !keyFault(key), 'a taint key such as example.com/gpu'),
      value: textThat((value) => !valueFault('taint', value), 'a taint value').optional(),
      effect: taintEffectSchema,
    }),
  ),
  nodeStatusUpdateFrequency: duration,
  nodeStatusReportFrequency: duration,
  nodeStatusMaxImages: whole(-1),
  nodeLeaseDurationSeconds: whole(),
  contentType: choice('application/vnd.kubernetes.protobuf', 'application/json'),
  kubeAPIQPS: whole(),
  kubeAPIBurst: whole(),
  eventRecordQPS: whole(),
  eventBurst: whole(),
  clusterDomain: text,
  clusterDNS: z.array(address),
  resolvConf: text,
  podCIDR: text,
  hairpinMode: choice('promiscuous-bridge', 'hairpin-veth', 'none'),
  makeIPTablesUtilChains: flag,
  iptablesMasqueradeBit: whole(0, 31),
  iptablesDropBit: whole(0, 31),
};

export const kubeletSchema = section({
  ...serverFields,
  ...resourceFields,
  ...podFields,
  ...runtimeFields,
  ...clusterFields,
});

/** Fields that have passed the schema. */
export type KubeletSettings = z.output<typeof kubeletSchema>;
export type FieldName = keyof KubeletSettings;

/** The minor version that first knew a field, for those added after 1.30. */
export const ADDED_IN: ReadonlyMap<string, number> = new Map<FieldName, number>([
  ['failCgroupV1', 31],
  ['singleProcessOOMKill', 32],
  ['crashLoopBackOff', 32],
  ['imagePullCredentialsVerificationPolicy', 33],
  ['preloadedImagesVerificationAllowlist', 33],
  ['mergeDefaultEvictionSettings', 33],
  ['userNamespaces', 33],
  ['tlsCurvePreferences', 36],
  ['memoryReservationPolicy', 36],
]);
