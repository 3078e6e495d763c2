// The kubelet's command line, which beats every file.
import { mergeKubelet } from '../../kubelet/merge.ts';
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

const isFlag = (arg: string): boolean => /^--?[a-z]/i.test(arg);

export function parseFlags(args: readonly string[]): Flags {
  const flags = new Map<string, string>();
  for (const [index, arg] of args.entries()) {
    if (!isFlag(arg)) continue;
    const [name = '', ...value] = arg.replace(/^-+/, '').split('=');
    // The kubelet takes no other arguments, so whatever follows a flag is its value.
    const next = args[index + 1];
    const separate = next === undefined || isFlag(next) ? 'true' : next;
    flags.set(name.replaceAll('_', '-'), value.length > 0 ? value.join('=') : separate);
  }
  return flags;
}

export function pathOfFlag(flag: string): string[] {
  const camelCase = flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
  return (FIELD_OF_FLAG.get(flag) ?? camelCase).split('.');
}

/** The flags as fields. Values stay text, so compare them with `sameValue`. */
export function fieldsOfFlags(flags: Flags): KubeletFields {
  const named = [...flags].filter(([flag]) => flag !== 'feature-gates');
  const layers = named.map(([flag, text]) => {
    const value: unknown = flag === 'cluster-dns' ? text.split(',') : text;
    return pathOfFlag(flag).reduceRight((inner, key) => ({ [key]: inner }), value) as KubeletFields;
  });
  return layers.reduce(mergeKubelet, {});
}
