# A client. Name a dataset below, and then:
#
#   kubectl create job probe --from=cronjob/chunkfeed-probe && kubectl logs -f job/probe
apiVersion: batch/v1
kind: CronJob
metadata:
  name: chunkfeed-probe
spec:
  schedule: "@yearly"
  suspend: true # it is only a template
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          restartPolicy: Never
          containers:
            - name: probe
              image: chunkfeed
              command: [chunkfeed, probe, --server, "chunkfeed:7411"]
              args: [era5.zarr, --shuffle, --seconds, "10"]
              env:
                - {name: CHUNKFEED_TLS_CA, value: /secret/ca.crt}
                - name: CHUNKFEED_TOKEN
                  valueFrom:
                    secretKeyRef: {name: chunkfeed, key: token}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: secret, mountPath: /secret, readOnly: true}
          volumes:
            - name: secret
              secret:
                secretName: chunkfeed
                items: [{key: ca.crt, path: ca.crt}]
