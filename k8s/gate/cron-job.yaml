apiVersion: batch/v1
kind: CronJob
metadata:
  name: provenance-gate
  labels: &gate {app.kubernetes.io/name: provenance-sidecar, app.kubernetes.io/component: gate}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      activeDeadlineSeconds: 3000
      backoffLimit: 2
      # Exit 1 is the verdict "block". Asking again would not change it.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: gate, operator: In, values: [1]}
      template:
        metadata:
          labels: *gate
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
            - name: gate
              image: provenance-sidecar
              # It judges every path and target, and fails if any is blocked.
              args:
                - gate
                - --config=/etc/sidecar/sidecar.toml
                - --latest=30d
                - --enforce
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
            # It holds a copy of what is not yet archived, and whatever does not fit in memory.
            - name: tmp
              emptyDir: {sizeLimit: 50Gi}
