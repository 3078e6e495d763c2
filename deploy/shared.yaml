apiVersion: v1
kind: Namespace
metadata:
  name: nodesync-system
  labels:
    app.kubernetes.io/part-of: nodesync
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesync-records
  labels:
    app.kubernetes.io/part-of: nodesync
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ''
        apiVersions:
          - v1
        operations:
          - CREATE
          - UPDATE
        resources:
          - nodes
          - nodes/status
  matchConditions:
    - name: writer
      expression: "'system:nodes' in request.userInfo.?groups.orValue([]) || request.userInfo.username == 'system:serviceaccount:nodesync-system:nodesync-agent'"
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
  validations:
    - expression: variables.annotations[?'nodesync.io/owned'] == variables.oldAnnotations[?'nodesync.io/owned']
      message: a kubelet or an agent may not change the annotation nodesync.io/owned
    - expression: variables.annotations[?'nodesync.io/kubelet-config'] == variables.oldAnnotations[?'nodesync.io/kubelet-config']
      message: a kubelet or an agent may not change the annotation nodesync.io/kubelet-config
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesync-records
  labels:
    app.kubernetes.io/part-of: nodesync
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: nodesync-records
  validationActions:
    - Deny
