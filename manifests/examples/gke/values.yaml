# A GKE Standard node pool that keeps a dataset on a local SSD.
#
#   gcloud container node-pools create training --cluster CLUSTER --local-ssd-count 1 \
#     --node-taints startup-taint.cluster-autoscaler.kubernetes.io/imagenet=pending:NoSchedule
#
# The SSD is mounted at /mnt/disks/ssd0, so the host path is the parent of that.
hostPaths: [/mnt/disks]
gates:
  imagenet:
    nodeSelector: {cloud.google.com/gke-nodepool: training}
    # A node may come back from a reboot with its local SSD empty.
    mode: boot
    checks:
      - mount: /mnt/disks/ssd0
      - dataset: {path: /mnt/disks/ssd0/imagenet, manifest: SHA256SUMS}
    # The autoscaler starts another node for every 15 minutes that this one is held. So release it
    # early, and have each pod wait for the data in an init container.
    timeout: 12m
    onTimeout: release
