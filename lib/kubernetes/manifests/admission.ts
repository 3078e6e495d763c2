// RBAC cannot say "only your own Node" or "only this annotation", so admission policies do.
import {
  AGENT_CONDITION,
  POINTER_ANNOTATION,
  REPORT_ANNOTATION,
} from '../../model/stored/kubelet-annotations.ts';
import { OWNERSHIP_ANNOTATION } from '../../model/stored/ownership.ts';
import { AGENT_USER, KUBELETS_GROUP, LABELS, type Manifest } from './manifest.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';
const IS_AGENT = `request.userInfo.username == '${AGENT_USER}'`;
const IS_KUBELET = `'${KUBELETS_GROUP}' in request.userInfo.?groups.orValue([])`;

/** The API server adds this to the identity of a token that is bound to a pod. */
const POD_NODE = `request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])`;

const VARIABLES = [
  { name: 'annotations', expression: 'object.metadata.?annotations.orValue({})' },
  {
    name: 'oldAnnotations',
    expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})',
  },
];

/** Two maps agree on every key but the given ones. */
function sameExcept(now: string, before: string, keys: string[]): string {
  const isFree = `k in [${keys.map((key) => `'${key}'`).join(', ')}]`;
  const keepsKeys = `${before}.all(k, ${isFree} || k in ${now})`;
  return `${keepsKeys} && ${now}.all(k, ${isFree} || (k in ${before} && ${now}[k] == ${before}[k]))`;
}

const othersConditions = (node: string): string =>
  `${node}.status.?conditions.orValue([]).filter(c, c.type != '${AGENT_CONDITION}')`;

function policy(
  name: string,
  who: string,
  validations: { expression: string; message: string }[],
): Manifest[] {
  const metadata = { name, labels: LABELS };
  // A write to the status can change labels and annotations too.
  const resources = ['nodes', 'nodes/status'];
  const spec = {
    failurePolicy: 'Fail',
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources }],
    },
    matchConditions: [{ name: 'writer', expression: who }],
    variables: VARIABLES,
    validations,
  };
  return [
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: name, validationActions: ['Deny'] },
    },
  ];
}

/** Keeps nodes off the ownership record and the pointer, and an agent to its own Node's report. */
export function admissionManifests(): Manifest[] {
  const records = [OWNERSHIP_ANNOTATION, POINTER_ANNOTATION].map((key) => ({
    expression: `variables.annotations[?'${key}'] == variables.oldAnnotations[?'${key}']`,
    message: `a kubelet or an agent may not change the annotation ${key}`,
  }));
  const confinement = [
    {
      expression: `object.metadata.name in ${POD_NODE}`,
      message: 'an agent may write only to the Node that it runs on',
    },
    {
      expression: [
        sameExcept('variables.annotations', 'variables.oldAnnotations', [REPORT_ANNOTATION]),
        sameExcept('dyn(object.metadata)', 'dyn(oldObject.metadata)', ['annotations', 'managedFields']),
        sameExcept('dyn(object.status)', 'dyn(oldObject.status)', ['conditions']),
        `${othersConditions('object')} == ${othersConditions('oldObject')}`,
        'object.spec == oldObject.spec',
      ].join(' && '),
      message: `an agent may change only the annotation ${REPORT_ANNOTATION} and the condition ${AGENT_CONDITION}`,
    },
  ];
  return [
    ...policy('nodesync-records', `${IS_KUBELET} || ${IS_AGENT}`, records),
    ...policy('nodesync-agent', IS_AGENT, confinement),
  ];
}
