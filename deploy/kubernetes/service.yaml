apiVersion: v1
kind: Service
metadata:
  name: chunkfeed
spec:
  # Headless: the name has an address for each daemon, and clients divide the work among them.
  clusterIP: None
  selector: {app.kubernetes.io/name: chunkfeed}
  ports:
    - {name: grpc, port: 7411}
    - {name: metrics, port: 9411}
