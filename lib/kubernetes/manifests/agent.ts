import { COMPUTE_TYPE_LABEL } from '../../kubelet/distributions.ts';
import { NAMESPACE } from '../../model/stored/kubelet-annotations.ts';
import { AGENT_NAME, KUBELETS_GROUP, LABELS, RBAC_GROUP, grant, type Manifest } from './manifest.ts';

const HOST_ROOT = '/host';
const READY_FOLDER = '/run/nodesync';
const READY_FILE = `${READY_FOLDER}/ready`;
const PRIORITY = 'system-node-critical';

const clusterWide = { name: AGENT_NAME, labels: LABELS };
const namespaced = { ...clusterWide, namespace: NAMESPACE };
const serviceAccount = { kind: 'ServiceAccount', name: AGENT_NAME, namespace: NAMESPACE };

const allow = (resource: string, ...verbs: string[]): object => ({
  apiGroups: [''],
  resources: [resource],
  verbs,
});

const readRevisions = [allow('configmaps', 'get')];

/** For agents under systemd, which log in as their kubelet. It may already watch its Node and report. */
export function systemdAgentManifests(): Manifest[] {
  const kubelets = { apiGroup: RBAC_GROUP, kind: 'Group', name: KUBELETS_GROUP };
  return grant({ ...namespaced, name: `${AGENT_NAME}-systemd` }, kubelets, readRevisions);
}

export interface DaemonSetOptions {
  image: string;
  /** More arguments for `nodesync agent`. */
  args: string[];
}

export function daemonSetAgentManifests(options: DaemonSetOptions): Manifest[] {
  // Never nodes/proxy: reading it also allows running commands in any pod.
  const nodeRules = [
    allow('nodes', 'list', 'watch'),
    allow('nodes/status', 'patch'),
    allow('nodes/configz', 'get'),
  ];
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: namespaced },
    ...grant(namespaced, serviceAccount, readRevisions),
    ...grant(clusterWide, serviceAccount, nodeRules),
    priorityQuota(),
    daemonSet(options),
  ];
}

/** GKE admits a critical pod only in a namespace that has a quota for its priority. This one limits nothing. */
function priorityQuota(): Manifest {
  const scope = { scopeName: 'PriorityClass', operator: 'In', values: [PRIORITY] };
  return {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: namespaced,
    spec: { scopeSelector: { matchExpressions: [scope] } },
  };
}

/** On these nodes a pod would stay Pending or be of no use, and hold up the DaemonSet's updates. */
const ONLY_REAL_NODES = {
  requiredDuringSchedulingIgnoredDuringExecution: {
    nodeSelectorTerms: [
      {
        matchExpressions: [
          { key: COMPUTE_TYPE_LABEL, operator: 'NotIn', values: ['fargate', 'auto'] },
          { key: 'type', operator: 'NotIn', values: ['virtual-kubelet'] },
        ],
      },
    ],
  },
};

function daemonSet({ image, args }: DaemonSetOptions): Manifest {
  const selector = { 'app.kubernetes.io/name': AGENT_NAME };
  const container = {
    name: 'agent',
    image,
    args: ['agent', '--node=$(NODE_NAME)', `--host-root=${HOST_ROOT}`, ...args.map(escapeVariables)],
    env: [
      { name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
      { name: 'NODESYNC_READY_FILE', value: READY_FILE },
    ],
    // A file, since a port would be one of the node's own.
    readinessProbe: { exec: { command: ['test', '-e', READY_FILE] }, periodSeconds: 10, timeoutSeconds: 5 },
    securityContext: { privileged: true, runAsUser: 0, readOnlyRootFilesystem: true },
    // The limit leaves room for systemctl and journalctl, which run in this container's cgroup.
    resources: { requests: { cpu: '10m', memory: '80Mi' }, limits: { memory: '256Mi' } },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [
      { name: 'host', mountPath: HOST_ROOT, mountPropagation: 'HostToContainer' },
      { name: 'ready', mountPath: READY_FOLDER },
    ],
  };
  const pod = {
    serviceAccountName: AGENT_NAME,
    // The kubelet's health port is on loopback, and its flags are in /proc.
    hostNetwork: true,
    hostPID: true,
    // The agent must outlast any eviction that a bad revision sets off.
    priorityClassName: PRIORITY,
    tolerations: [{ operator: 'Exists' }],
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    affinity: { nodeAffinity: ONLY_REAL_NODES },
    containers: [container],
    volumes: [
      { name: 'host', hostPath: { path: '/', type: 'Directory' } },
      { name: 'ready', emptyDir: { medium: 'Memory' } },
    ],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: namespaced,
    spec: {
      selector: { matchLabels: selector },
      updateStrategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: '10%' } },
      template: { metadata: { labels: { ...LABELS, ...selector } }, spec: pod },
    },
  };
}

/** The kubelet expands `$(NAME)` and `$$` in arguments, which a restart command may mean for its shell. */
const escapeVariables = (arg: string): string => arg.replace(/\$/g, '$$$$');
