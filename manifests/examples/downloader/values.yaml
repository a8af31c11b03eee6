# Holds each node of the pool until workloads.yaml's downloader has filled /mnt/data/imagenet.
#
# The nodes must join with the label pool=training and the taint
# startup-taint.cluster-autoscaler.kubernetes.io/imagenet:NoSchedule.
hostPaths: [/mnt]
gates:
  imagenet:
    nodeSelector: {pool: training}
    checks:
      - dataset: {path: /mnt/data/imagenet, manifest: SHA256SUMS}
    stallTimeout: 10m
