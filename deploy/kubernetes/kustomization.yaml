# Daemons that share one volume, behind a headless service. It needs, in its namespace:
#
#   - a PersistentVolumeClaim `datasets` that several nodes can mount, and user 7411 can read;
#   - a Secret `chunkfeed` with tls.crt and tls.key for the name "chunkfeed", ca.crt, `tokens`
#     with all that are accepted, and `token` with the one that clients give.
#
# Trainers use server="chunkfeed:7411", as probe.yaml does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemons.yaml
  - service.yaml
  - probe.yaml
images:
  - name: chunkfeed
    newName: registry.example.com/chunkfeed # where you pushed the image
    newTag: 0.1.0
