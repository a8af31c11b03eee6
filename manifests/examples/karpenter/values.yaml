# For nodepool.yaml. The gate is here, not in the NodePool's annotations, because editing those
# makes Karpenter replace the nodes.
hostPaths: [/mnt]
allow:
  deleteNode: true
  events: true # to count replacements
gates:
  imagenet:
    nodeSelector: {karpenter.sh/nodepool: training}
    checks:
      - dataset: {path: /mnt/data/imagenet, manifest: SHA256SUMS}
    # Karpenter waits for a startup taint until the node expires. Deleting the Node makes it
    # terminate the instance and try another.
    timeout: 90m
    stallTimeout: 15m
    onTimeout: deleteNode
    # With the bucket down, every replacement would fail too, without end.
    maxReplacementsPerHour: 3
