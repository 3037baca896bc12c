# Two gateways in front of the Service `backend`. Push the image to your registry and name it below.
#
#   kubectl create secret generic idlegate --from-literal=token=$(openssl rand -hex 16)
#   kubectl apply -f docker/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: idlegate
data:
  server.yaml: |
    listeners:
      - name: devices
        listen: ${IDLEGATE_HOST}:7000
        protocol: line
        upstream: backend:9000
        heartbeat: {interval: 20s}
        timeouts: {heartbeat: 1m}
    admin:
      listen: ${IDLEGATE_HOST}:7001
      token: ${IDLEGATE_ADMIN_TOKEN}
    state: ${IDLEGATE_STATE}
    log: {format: json}
    drain_delay: 10s  # For the load balancer to stop sending new clients.
    drain: 60s  # Clients then move to the other pods evenly over this long.
---
apiVersion: apps/v1
# A pod's successor gets its volume, and delivers what is left in its event log.
kind: StatefulSet
metadata:
  name: idlegate
spec:
  replicas: 2
  serviceName: idlegate
  # A pod whose log is full is not ready, which must not keep the others from starting.
  podManagementPolicy: Parallel
  # A rollout stops each pod before its successor starts, so let the load balancer find that one.
  minReadySeconds: 10
  selector:
    matchLabels: {app: idlegate}
  template:
    metadata:
      labels: {app: idlegate}
    spec:
      # Longer than drain_delay and drain together.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      # They would add variables whose names start with IDLEGATE_.
      enableServiceLinks: false
      # The image's group, which may then write to the volume.
      securityContext: {fsGroup: 65532}
      containers:
        - name: idlegate
          image: idlegate:0.2.0
          env:
            - name: IDLEGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: idlegate, key: token}
          ports:
            - {name: devices, containerPort: 7000}
            - {name: admin, containerPort: 7001}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            # It must outlast drain_delay: once it has failed, the node drops the clients that the
            # load balancer still sends.
            failureThreshold: 7
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            # `workers: auto` follows the CPU limit. Memory includes the kernel's, for sockets.
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/idlegate, readOnly: true}
            - {name: state, mountPath: /var/lib/idlegate}
      volumes:
        - name: config
          configMap: {name: idlegate}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        # More than events.max_size, which is 1GiB.
        resources: {requests: {storage: 2Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: idlegate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: idlegate}
---
apiVersion: v1
kind: Service
metadata:
  name: idlegate
spec:
  type: LoadBalancer
  # Keeps the clients' addresses.
  externalTrafficPolicy: Local
  selector: {app: idlegate}
  ports:
    - {name: devices, port: 7000, targetPort: devices}
