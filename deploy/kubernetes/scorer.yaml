# Up to one for each site, or for each partition of joined sensors; more stand by.
# A site's memory moves through its topic hullwatch.PIPELINE.state.SITE, on which the Kafka user needs Read and Write.
# The volume keeps recent connections for labels, and spares a restart the reading of that topic. A takeover needs room
# there for twice the site's state.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hullwatch-scorer
spec:
  replicas: 2
  serviceName: hullwatch
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: hullwatch, app.kubernetes.io/component: scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hullwatch, app.kubernetes.io/component: scorer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scorer
          image: hullwatch:0.3.0
          args: [run, $(PIPELINE), --role, scorer]
          envFrom:
            - configMapRef: {name: hullwatch}
            - secretRef: {name: hullwatch, optional: true}
          ports:
            - {name: metrics, containerPort: 9477}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
          # For two sites of 5,000 hosts. Memory grows with each site that a scorer may have to take: docs/deployment.md.
          resources:
            requests: {cpu: "1", memory: 1536Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hullwatch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 4Gi}}
