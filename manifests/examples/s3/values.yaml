# Holds each node of the pool until workloads.yaml's `aws s3 sync` has fetched every object, and each matches its ETag.
#
# The nodes must join with the label pool=training and the taint
# startup-taint.cluster-autoscaler.kubernetes.io/corpus:NoSchedule.
hostPaths: [/mnt]
gates:
  corpus:
    nodeSelector: {pool: training}
    checks:
      - dataset:
          path: /mnt/data/corpus
          manifest: /mnt/data/corpus.json
          # Under SSE-KMS or SSE-C an ETag is no checksum. For such a bucket, add `verify: size`.
    stallTimeout: 10m
