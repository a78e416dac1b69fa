apiVersion: apps/v1
kind: Deployment
metadata:
  name: provenance-sidecar
spec:
  replicas: 2
  selector:
    matchLabels: &worker {app.kubernetes.io/name: provenance-sidecar, app.kubernetes.io/component: worker}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 15  # Lets one rebalance settle before the next.
  template:
    metadata:
      labels: *worker
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *worker}
      containers:
        - name: worker
          image: provenance-sidecar
          args: [run, --config, /etc/sidecar/sidecar.toml]
          envFrom:
            - configMapRef: {name: provenance-connections}
          env:
            - {name: SIDECAR_HTTP__LISTEN, value: "0.0.0.0:9464"}
            - name: SIDECAR_HTTP__TOKEN
              valueFrom: {secretKeyRef: {name: provenance-sidecar, key: http-token}}
            - name: SIDECAR_HTTP__LOOKUP_TOKEN
              valueFrom: {secretKeyRef: {name: provenance-sidecar, key: lookup-token, optional: true}}
            - name: SIDECAR_REDIS__PASSWORD
              valueFrom: {secretKeyRef: {name: provenance-sidecar, key: redis-password, optional: true}}
            # For commands that are run in this pod. The worker itself never opens the archive.
            - name: SIDECAR_ARCHIVE__ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: provenance-sidecar, key: s3-access-key-id, optional: true}}
            - name: SIDECAR_ARCHIVE__SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: provenance-sidecar, key: s3-secret-access-key, optional: true}}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Not /readyz. One unreadable topic fails that on every worker at once, and the Service would then drop
          # the posts of all paths, which the workers can still store.
          readinessProbe:
            httpGet: {path: /readyz/intake, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/sidecar, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: provenance-settings}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
