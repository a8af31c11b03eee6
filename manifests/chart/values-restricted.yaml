# For namespaces that enforce Pod Security `restricted`, and for GKE Autopilot.
#
# The agent then sees neither the node's disks nor its loopback, and starts only once the CNI has.
# Let the downloader report through its own readiness, with a `pod` check:
#
#   gates:
#     dataset:
#       checks:
#         - pod: {namespace: data, daemonSet: downloader}
hostNetwork: false
hostPID: false
hostPaths: []
readAnyFile: false
