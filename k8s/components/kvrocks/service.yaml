apiVersion: v1
kind: Service
metadata:
  name: provenance-kvrocks
spec:
  selector: {app.kubernetes.io/name: provenance-kvrocks}
  ports:
    - {name: redis, port: 6666, targetPort: redis}
