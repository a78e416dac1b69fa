apiVersion: batch/v1
kind: CronJob
metadata:
  name: provenance-archive
  labels: &archive {app.kubernetes.io/name: provenance-sidecar, app.kubernetes.io/component: archive}
spec:
  # Shortly before the gate, which then has little to read from the topics.
  schedule: "2 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      backoffLimit: 2
      template:
        metadata:
          labels: *archive
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: archive
              image: provenance-sidecar
              args:
                - archive
                - --config=/etc/sidecar/sidecar.toml
                - --if-configured
                - --push=http://pushgateway.monitoring:9091
              envFrom:
                - configMapRef: {name: provenance-connections}
              env:
                - name: SIDECAR_ARCHIVE__ACCESS_KEY_ID
                  valueFrom: {secretKeyRef: {name: provenance-sidecar, key: s3-access-key-id, optional: true}}
                - name: SIDECAR_ARCHIVE__SECRET_ACCESS_KEY
                  valueFrom: {secretKeyRef: {name: provenance-sidecar, key: s3-secret-access-key, optional: true}}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: settings, mountPath: /etc/sidecar, readOnly: true}
                - {name: kafka, mountPath: /etc/kafka, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: settings
              configMap: {name: provenance-settings}
            - name: kafka
              secret:
                secretName: provenance-sidecar
                optional: true
                defaultMode: 0440
                items:
                  - {key: kafka-password, path: password}
                  - {key: kafka-ca.crt, path: ca.crt}
            # It holds whatever does not fit in memory.
            - name: tmp
              emptyDir: {sizeLimit: 50Gi}
