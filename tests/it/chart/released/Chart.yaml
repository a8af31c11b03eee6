apiVersion: v2
name: nodegate
description: Keeps a new Kubernetes node tainted until its readiness checks pass
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [taint, readiness, autoscaling, dataset]
