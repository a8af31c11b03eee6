# AKS with its Cluster Autoscaler, for a download of about 60 minutes on the pool `training`.
#
#   az aks update --resource-group GROUP --name CLUSTER \
#     --node-init-taints startup-taint.cluster-autoscaler.kubernetes.io/imagenet=pending:NoSchedule \
#     --cluster-autoscaler-profile max-node-provision-time=90m ok-total-unready-count=50
#
# It must be an initialization taint: AKS refuses to let an ordinary pool taint be removed.
hostPaths: [/mnt]
gates:
  imagenet:
    nodeSelector: {kubernetes.azure.com/agentpool: training}
    checks:
      - dataset: {path: /mnt/data/imagenet, manifest: SHA256SUMS}
    # The autoscaler starts another node for every 15 minutes that this one is held. So release it
    # early, and have each pod wait for the data in an init container.
    timeout: 12m
    onTimeout: release
  # The flag taints every pool, and a taint that no gate names is never removed.
  other-pools:
    taint: startup-taint.cluster-autoscaler.kubernetes.io/imagenet
    nodeSelector:
      matchExpressions:
        - {key: kubernetes.azure.com/agentpool, operator: NotIn, values: [training]}
    checks:
      - condition: Ready
