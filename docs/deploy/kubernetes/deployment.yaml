apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
spec:
  # No replicas here: the autoscaler owns the number.
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      terminationGracePeriodSeconds: 35 # longer than shutdown_timeout
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: weir}
      containers:
        - name: weir
          image: registry.example.com/weir:VERSION # yours, built from ../Dockerfile
          args: [run, --config, /etc/weir/weir.yaml]
          ports:
            - {name: admin, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: # whole folders: a subPath would never be updated, so Weir would never reload
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: token, mountPath: /run/secrets/weir, readOnly: true}
      volumes:
        - name: config
          configMap: {name: weir}
        - name: token # kubectl create secret generic weir --from-literal token=$(openssl rand -hex 32)
          secret: {secretName: weir, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: {app.kubernetes.io/name: weir}
  publishNotReadyAddresses: true # the Deck stays reachable while NATS is down
  ports:
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
