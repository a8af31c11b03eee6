# The chart with its default values, for `kubectl apply -k manifests`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - nodegate.yaml
# No image is published: build one with `make image`, push it, and name it here.
images:
  - name: localhost/nodegate
    newName: localhost/nodegate
