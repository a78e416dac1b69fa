apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: provenance-kvrocks
spec:
  replicas: 1  # No more: a second would be a separate store. Kafka has the other copy.
  serviceName: provenance-kvrocks
  selector:
    matchLabels: &kvrocks {app.kubernetes.io/name: provenance-kvrocks}
  template:
    metadata:
      labels: *kvrocks
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kvrocks
          image: apache/kvrocks:2.14.0
          # The password is passed on standard input, since anyone on the node can read a command line.
          command:
            - sh
            - -c
            - |
              exec kvrocks --config - "$@" <<END
              $(cat /etc/kvrocks/kvrocks.conf)
              requirepass "$PASSWORD"
              END
            - sh
          args: [--dir, /var/lib/kvrocks, --bind, 0.0.0.0, --port, "6666"]
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: provenance-sidecar, key: redis-password}}
          ports:
            - {name: redis, containerPort: 6666}
          readinessProbe:
            exec:
              command: [redis-cli, -h, 127.0.0.1, -p, "6666", ping]  # NOAUTH is an answer too.
            timeoutSeconds: 20
            failureThreshold: 6
          # The limit also counts the page cache, which is what keeps reads off the disk.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/kvrocks, readOnly: true}
            - {name: data, mountPath: /var/lib/kvrocks}
      volumes:
        - name: config
          configMap: {name: provenance-kvrocks}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}  # About 100,000,000 open decisions. Use a class with SSDs.
