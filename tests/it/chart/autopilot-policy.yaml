# The rules for pods that Google publishes for GKE Autopilot, as far as they bear on a DaemonSet.
# A stand-in for its admission controller, in namespaces labelled autopilot=true.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: autopilot
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {autopilot: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - message: no host namespaces
      expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false)
    - message: no host ports
      expression: object.spec.containers.all(c, c.?ports.orValue([]).all(p, !has(p.hostPort)))
    - message: no host path but /var/log/, read-only
      expression: >-
        object.spec.?volumes.orValue([]).all(v, !has(v.hostPath) || (v.hostPath.path.startsWith('/var/log/') &&
          object.spec.containers.all(c, c.?volumeMounts.orValue([]).all(m,
            m.name != v.name || m.?readOnly.orValue(false)))))
    - message: no privileged containers
      expression: object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))
    - message: no capabilities beyond the listed ones
      expression: >-
        object.spec.containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(name, name in [
          'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE',
          'NET_RAW', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT', 'SYS_PTRACE']))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: autopilot
spec:
  policyName: autopilot
  validationActions: [Deny]
