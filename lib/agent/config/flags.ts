// The kubelet's command line, which beats every file.
import { mergeKubelet } from '../../kubelet/merge.ts';
import { kubeletSchema } from '../../kubelet/schema.ts';
import type { KubeletFields } from '../../model/stored/kubelet-annotations.ts';

export type Flags = ReadonlyMap<string, string>;

/** Any other flag is its field's name, written with dashes. */
const FIELD_OF_FLAG = new Map([
  ['anonymous-auth', 'authentication.anonymous.enabled'],
  ['authentication-token-webhook', 'authentication.webhook.enabled'],
  ['authentication-token-webhook-cache-ttl', 'authentication.webhook.cacheTTL'],
  ['authorization-mode', 'authorization.mode'],
  ['authorization-webhook-cache-authorized-ttl', 'authorization.webhook.cacheAuthorizedTTL'],
  ['authorization-webhook-cache-unauthorized-ttl', 'authorization.webhook.cacheUnauthorizedTTL'],
  ['cgroups-per-qos', 'cgroupsPerQOS'],
  ['client-ca-file', 'authentication.x509.clientCAFile'],
  ['cluster-dns', 'clusterDNS'],
  ['contention-profiling', 'enableContentionProfiling'],
  ['cpu-cfs-quota', 'cpuCFSQuota'],
  ['cpu-cfs-quota-period', 'cpuCFSQuotaPeriod'],
  ['event-qps', 'eventRecordQPS'],
  ['image-gc-high-threshold', 'imageGCHighThresholdPercent'],
  ['image-gc-low-threshold', 'imageGCLowThresholdPercent'],
  ['kube-api-burst', 'kubeAPIBurst'],
  ['kube-api-content-type', 'contentType'],
  ['kube-api-qps', 'kubeAPIQPS'],
  ['log-flush-frequency', 'logging.flushFrequency'],
  ['logging-format', 'logging.format'],
  ['make-iptables-util-chains', 'makeIPTablesUtilChains'],
  ['manifest-url', 'staticPodURL'],
  ['manifest-url-header', 'staticPodURLHeader'],
  ['minimum-image-ttl-duration', 'imageMinimumGCAge'],
  ['pod-cidr', 'podCIDR'],
  ['pod-manifest-path', 'staticPodPath'],
  ['pod-max-pids', 'podPidsLimit'],
  ['provider-id', 'providerID'],
  ['registry-qps', 'registryPullQPS'],
  ['reserved-cpus', 'reservedSystemCPUs'],
  ['rotate-server-certificates', 'serverTLSBootstrap'],
  ['runonce', 'runOnce'],
  ['v', 'logging.verbosity'],
]);

/** Such as `cpu=1,memory=1Gi` or `memory.available<100Mi`. */
const PAIR_FLAGS = new Set([
  'cpu-manager-policy-options',
  'eviction-hard',
  'eviction-minimum-reclaim',
  'eviction-soft',
  'eviction-soft-grace-period',
  'feature-gates',
  'kube-reserved',
  'qos-reserved',
  'system-reserved',
  'topology-manager-policy-options',
]);
const LIST_FLAGS = new Set([
  'allowed-unsafe-sysctls',
  'cluster-dns',
  'enforce-node-allocatable',
  'tls-cipher-suites',
]);

const isFlag = (arg: string): boolean => /^--?[a-z]/i.test(arg);

export function parseFlags(args: readonly string[]): Flags {
  const flags = new Map<string, string>();
  for (const [index, arg] of args.entries()) {
    if (!isFlag(arg)) continue;
    const [name = '', ...value] = arg.replace(/^-+/, '').split('=');
    // The kubelet takes no other arguments, so whatever follows a flag is its value.
    const next = args[index + 1];
    const separate = next === undefined || isFlag(next) ? 'true' : next;
    const [flag, text] = [name.replaceAll('_', '-'), value.length > 0 ? value.join('=') : separate];
    // A flag that holds pairs or a list adds up when it is repeated. Of any other, the last one counts.
    const earlier = PAIR_FLAGS.has(flag) || LIST_FLAGS.has(flag) ? flags.get(flag) : undefined;
    flags.set(flag, earlier ? `${earlier},${text}` : text);
  }
  return flags;
}

export function pathOfFlag(flag: string): string[] {
  const camelCase = flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
  return (FIELD_OF_FLAG.get(flag) ?? camelCase).split('.');
}

export const isFieldFlag = (flag: string): boolean =>
  Object.hasOwn(kubeletSchema.shape, pathOfFlag(flag)[0] ?? '');

const itemsOf = (text: string): string[] =>
  text
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);
const pairsOf = (text: string): string[][] => itemsOf(text).map((item) => item.split(/\s*[=<]\s*/));

function valueOf(flag: string, text: string): unknown {
  if (PAIR_FLAGS.has(flag)) return Object.fromEntries(pairsOf(text));
  return LIST_FLAGS.has(flag) ? itemsOf(text) : text;
}

/** The fields with the flags laid over them. The flags' values stay text, so compare them with `sameValue`. */
export function withFlags(fields: KubeletFields, flags: Flags): KubeletFields {
  return [...flags].reduce((merged, [flag, text]) => {
    if (!isFieldFlag(flag)) return merged;
    const layer = pathOfFlag(flag).reduceRight(
      (inner, key) => ({ [key]: inner }),
      valueOf(flag, text),
    ) as KubeletFields;
    // A flag's pairs replace the files' whole map. Only gates merge.
    return PAIR_FLAGS.has(flag) && flag !== 'feature-gates'
      ? { ...merged, ...layer }
      : mergeKubelet(merged, layer);
  }, fields);
}

/** By the dotted name of each field that a flag sets, that flag. */
export function flagsByField(flags: Flags): Record<string, string> {
  const entries = [...flags].flatMap(([flag, text]): [string, string][] => {
    if (flag === 'feature-gates') return pairsOf(text).map(([gate = '']) => [`featureGates.${gate}`, flag]);
    return isFieldFlag(flag) ? [[pathOfFlag(flag).join('.'), flag]] : [];
  });
  return Object.fromEntries(entries);
}

/** The flag that sets this field, or the map that it is in. */
export const flagBehind = (field: string, byField: Record<string, string>): string | undefined =>
  Object.entries(byField).find(([set]) => `${field}.`.startsWith(`${set}.`))?.[1];
