# The agent, for Argo CD, Flux or `kubectl apply -k`. Name your image in an overlay: see docs/agent.md.
# shared.yaml and agent.yaml together are the output of `nodesync manifests`.
# shared.yaml stays out of the base: pruning its namespace would delete a deployment's service account.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - agent.yaml
