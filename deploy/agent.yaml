apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodesync-agent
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
      expression: request.userInfo.username == 'system:serviceaccount:nodesync-system:nodesync-agent'
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
  validations:
    - expression: object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: an agent may write only to the Node that it runs on
    - expression: variables.oldAnnotations.all(k, k in ['nodesync.io/agent'] || k in variables.annotations) && variables.annotations.all(k, k in ['nodesync.io/agent'] || (k in variables.oldAnnotations && variables.annotations[k] == variables.oldAnnotations[k])) && dyn(oldObject.metadata).all(k, k in ['annotations', 'managedFields'] || k in dyn(object.metadata)) && dyn(object.metadata).all(k, k in ['annotations', 'managedFields'] || (k in dyn(oldObject.metadata) && dyn(object.metadata)[k] == dyn(oldObject.metadata)[k])) && dyn(oldObject.status).all(k, k in ['conditions'] || k in dyn(object.status)) && dyn(object.status).all(k, k in ['conditions'] || (k in dyn(oldObject.status) && dyn(object.status)[k] == dyn(oldObject.status)[k])) && object.status.?conditions.orValue([]).filter(c, c.type != 'NodesyncKubeletConfig') == oldObject.status.?conditions.orValue([]).filter(c, c.type != 'NodesyncKubeletConfig') && object.spec == oldObject.spec
      message: an agent may change only the annotation nodesync.io/agent and the condition NodesyncKubeletConfig
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: nodesync-agent
  validationActions:
    - Deny
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
  namespace: nodesync-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
  namespace: nodesync-system
rules:
  - apiGroups:
      - ''
    resources:
      - configmaps
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
  namespace: nodesync-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodesync-agent
subjects:
  - kind: ServiceAccount
    name: nodesync-agent
    namespace: nodesync-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
rules:
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes/status
    verbs:
      - patch
  - apiGroups:
      - ''
    resources:
      - nodes/configz
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodesync-agent
subjects:
  - kind: ServiceAccount
    name: nodesync-agent
    namespace: nodesync-system
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
  namespace: nodesync-system
spec:
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values:
          - system-node-critical
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodesync-agent
  labels:
    app.kubernetes.io/part-of: nodesync
  namespace: nodesync-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodesync-agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: nodesync
        app.kubernetes.io/name: nodesync-agent
    spec:
      serviceAccountName: nodesync-agent
      hostNetwork: true
      hostPID: true
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: eks.amazonaws.com/compute-type
                    operator: NotIn
                    values:
                      - fargate
                      - auto
                  - key: type
                    operator: NotIn
                    values:
                      - virtual-kubelet
      containers:
        - name: agent
          image: localhost/nodesync:0.2.0
          args:
            - agent
            - --node=$(NODE_NAME)
            - --host-root=/host
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODESYNC_READY_FILE
              value: /run/nodesync/ready
          readinessProbe:
            exec:
              command:
                - test
                - -e
                - /run/nodesync/ready
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 10m
              memory: 80Mi
            limits:
              memory: 256Mi
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: host
              mountPath: /host
              mountPropagation: HostToContainer
            - name: ready
              mountPath: /run/nodesync
      volumes:
        - name: host
          hostPath:
            path: /
            type: Directory
        - name: ready
          emptyDir:
            medium: Memory
