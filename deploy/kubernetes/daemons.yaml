apiVersion: apps/v1
kind: Deployment
metadata:
  name: chunkfeed
spec:
  replicas: 2
  # Clients look the name up every 15 s, and so find a new daemon before the next old one goes.
  minReadySeconds: 20
  selector:
    matchLabels: {app.kubernetes.io/name: chunkfeed}
  template:
    metadata:
      labels: {app.kubernetes.io/name: chunkfeed}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9411"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # With this the daemon reads through its pread pool. For io_uring, put seccomp.json under
        # each kubelet's seccomp folder, and give {type: Localhost, localhostProfile: ITS_NAME}.
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 10
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: chunkfeed}
      containers:
        - name: daemon
          image: chunkfeed
          args:
            - --tls-cert=/secret/tls.crt
            - --tls-key=/secret/tls.key
            - --token-file=/secret/tokens
            - --threads=4 # as many as are requested below
            - --metrics=0.0.0.0:9411
            - --log-format=json
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: metrics, containerPort: 9411}
          # The daemon takes a quarter for its buffers. The rest is for the page cache.
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
          # The kubelet's gRPC probe speaks no TLS.
          readinessProbe:
            httpGet: {port: metrics, path: /metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {port: metrics, path: /metrics}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: secret, mountPath: /secret, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: datasets, readOnly: true}
        - name: secret
          secret: {secretName: chunkfeed}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chunkfeed
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: chunkfeed}
