# Gives each pod a name, and Prometheus a way to find them all, also before they are ready.
apiVersion: v1
kind: Service
metadata:
  name: hullwatch
  labels: {app.kubernetes.io/name: hullwatch}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: hullwatch}
  ports:
    - {name: metrics, port: 9477, targetPort: metrics}
