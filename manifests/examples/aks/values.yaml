# AKS with its Cluster Autoscaler, for a download of about 60 minutes on the pool `training`.
#
#   az extension add --name aks-preview
#   az feature register --namespace Microsoft.ContainerService --name NodeInitializationTaintsPreview
#   az provider register --namespace Microsoft.ContainerService   # once the feature reads Registered
#   az aks update --resource-group GROUP --name CLUSTER \
#     --node-init-taints startup-taint.cluster-autoscaler.kubernetes.io/imagenet=pending:NoSchedule
#   az aks nodepool upgrade --resource-group GROUP --cluster-name CLUSTER --name training --node-image-only
#
# It must be an initialization taint: AKS refuses to let an ordinary pool taint be removed. New nodes
# get it only after the last command, which also reimages the nodes that the pool has now.
hostPaths: [/mnt]
gates:
  imagenet:
    nodeSelector: {kubernetes.azure.com/agentpool: training}
    checks:
      - dataset: {path: /mnt/data/imagenet, manifest: SHA256SUMS}
    # The autoscaler starts another node for every 16 minutes that this one is held. So the node is
    # released early, and each pod waits for the data with the init container of workloads.yaml.
    # A pod without it may start too soon, and a pod that waits cannot move to another node.
    timeout: 12m
    onTimeout: release
  # The flag taints the other user pools too, and a taint that no gate names is never removed.
  other-pools:
    taint: startup-taint.cluster-autoscaler.kubernetes.io/imagenet
    nodeSelector:
      matchExpressions:
        - {key: kubernetes.azure.com/agentpool, operator: NotIn, values: [training]}
    checks:
      - condition: Ready
