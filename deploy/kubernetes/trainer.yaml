# Exactly one. Its volume holds the labels and the models, and is the one to back up.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hullwatch-trainer
spec:
  replicas: 1
  serviceName: hullwatch
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: hullwatch, app.kubernetes.io/component: trainer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hullwatch, app.kubernetes.io/component: trainer}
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
        - name: trainer
          image: hullwatch:0.3.0
          args: [run, $(PIPELINE), --role, trainer]
          envFrom:
            - configMapRef: {name: hullwatch}
            - secretRef: {name: hullwatch, optional: true}
          ports:
            - {name: metrics, containerPort: 9477}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hullwatch}
            - {name: tmp, mountPath: /tmp}
        # It listens on the pod's loopback address: kubectl port-forward hullwatch-trainer-0 9478
        - name: console
          image: hullwatch:0.3.0
          args: [console, $(PIPELINE)]
          envFrom:
            - configMapRef: {name: hullwatch}
            - secretRef: {name: hullwatch, optional: true}
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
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
        resources: {requests: {storage: 10Gi}}
