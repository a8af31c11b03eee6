# Two versions of a dataset on a pool of running nodes, which does not autoscale. Neither gate holds
# a node: each labels it, and each Job of workloads.yaml asks for the version that it needs.
#
# 1. Add the gate imagenet-v2, and start v2's download. v1 Jobs go on as before.
# 2. Start v2 Jobs. They wait for a node that has all of v2.
# 3. When no v1 Job is left, delete the gate imagenet-v1, and then v1's data.
hostPaths: [/mnt]
gates:
  imagenet-v1:
    nodeSelector: {pool: training}
    taint: none
    readyLabel: true
    mode: continuous
    checks:
      - dataset: {path: /mnt/data/imagenet-v1, manifest: SHA256SUMS}
  imagenet-v2:
    nodeSelector: {pool: training}
    taint: none
    readyLabel: true
    mode: continuous
    checks:
      - dataset: {path: /mnt/data/imagenet-v2, manifest: SHA256SUMS}
