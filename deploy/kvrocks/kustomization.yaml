# Gives k8s/components/kvrocks the same file that Compose mounts. Kustomize reads no file outside its own folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: provenance-kvrocks
    files: [kvrocks.conf]
