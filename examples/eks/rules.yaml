# A kubelet may not give itself a role, so `kubectl get nodes` shows none until something else does.
apiVersion: nodesync.io/v1
kind: NodeRule
metadata:
  name: karpenter-roles
spec:
  match:
    nodeSelector:
      matchExpressions:
        - { key: karpenter.sh/nodepool, operator: Exists }
  labels:
    node-role.kubernetes.io/${node.labels["karpenter.sh/nodepool"]}: ''
---
apiVersion: nodesync.io/v1
kind: NodeRule
metadata:
  name: node-group-roles
spec:
  match:
    nodeSelector:
      matchExpressions:
        - { key: eks.amazonaws.com/nodegroup, operator: Exists }
  labels:
    node-role.kubernetes.io/${slug(node.labels["eks.amazonaws.com/nodegroup"])}: ''
---
apiVersion: nodesync.io/v1
kind: NodeRule
metadata:
  name: spot
spec:
  match:
    nodeSelector: {}
    when: >-
      node.labels[?"karpenter.sh/capacity-type"].orValue("") == "spot" ||
      node.labels[?"eks.amazonaws.com/capacityType"].orValue("") == "SPOT"
  labels:
    node.kubernetes.io/lifecycle: spot
---
# node-problem-detector sets this condition. It counts once it has stood for a minute.
apiVersion: nodesync.io/v1
kind: NodeRule
metadata:
  name: kernel-deadlock
spec:
  match:
    nodeSelector: {}
    when: node.conditions.?KernelDeadlock.orValue("False") == "True"
  taints:
    - { key: example.com/kernel-deadlock, effect: NoSchedule }
