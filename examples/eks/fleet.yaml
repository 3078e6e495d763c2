# An EKS fleet with no inventory: every rule goes by what a Node says of itself.
apiVersion: nodesync.io/v1
kind: Fleet
metadata:
  name: main
spec:
  # A new node gets its labels within 3 s. List nodesync.io/unsynced under each NodePool's startupTaints,
  # and no pod lands there before that.
  watch: true
