# A Dask scheduler, its workers, and a pod to run commands in. See docs/cloud.md.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: omicwb-scheduler}
spec:
  replicas: 1
  selector:
    matchLabels: {app: omicwb, role: scheduler}
  template:
    metadata:
      labels: {app: omicwb, role: scheduler}
    spec:
      enableServiceLinks: false
      containers:
        - name: scheduler
          image: registry.example.org/omicwb
          command: [dask, scheduler, --no-dashboard]
          envFrom: [{secretRef: {name: omicwb}}]
          resources:
            limits: {cpu: 1, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: omicwb-worker}
spec:
  replicas: 4
  selector:
    matchLabels: {app: omicwb, role: worker}
  template:
    metadata:
      labels: {app: omicwb, role: worker}
    spec:
      enableServiceLinks: false
      containers:
        - name: worker
          image: registry.example.org/omicwb
          command: [dask, worker, "tcp://omicwb-scheduler:8786", --nthreads=4, --memory-limit=8GiB]
          envFrom: [{secretRef: {name: omicwb}}]
          resources:
            limits: {cpu: 4, memory: 8Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: omicwb-driver}
spec:
  replicas: 1
  selector:
    matchLabels: {app: omicwb, role: driver}
  template:
    metadata:
      labels: {app: omicwb, role: driver}
    spec:
      enableServiceLinks: false
      containers:
        - name: driver
          image: registry.example.org/omicwb
          command: [sleep, infinity]
          envFrom: [{secretRef: {name: omicwb}}]
          resources:
            limits: {cpu: 1, memory: 4Gi}
---
apiVersion: v1
kind: Service
metadata: {name: omicwb-scheduler}
spec:
  selector: {app: omicwb, role: scheduler}
  ports: [{port: 8786}]
---
# Dask asks for no password, so only these pods may reach each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: omicwb}
spec:
  podSelector:
    matchLabels: {app: omicwb}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: omicwb}
