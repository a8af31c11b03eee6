# An EKS managed node group with Cluster Autoscaler, for a download of about 60 minutes.
#
#   aws eks update-nodegroup-config --cluster-name CLUSTER --nodegroup-name training --taints \
#     'addOrUpdateTaints=[{key=startup-taint.cluster-autoscaler.kubernetes.io/imagenet,value=pending,effect=NO_SCHEDULE}]'
#
# Cluster Autoscaler's flags (the second needs 1.35):
#
#   --max-node-provision-time=90m --max-node-startup-time=90m --ok-total-unready-count=50
hostPaths: [/mnt]
gates:
  # EKS takes taint keys of up to 63 characters, which leaves 16 for this name.
  imagenet:
    nodeSelector: {eks.amazonaws.com/nodegroup: training}
    checks:
      - dataset: {path: /mnt/data/imagenet, manifest: SHA256SUMS}
    timeout: 90m
    stallTimeout: 15m
    protectFromScaleDown: true
