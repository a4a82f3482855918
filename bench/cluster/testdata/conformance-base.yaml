# What the TCPRoute and UDPRoute tests need of the base manifest.
---
{apiVersion: v1, kind: Namespace, metadata: {name: gateway-conformance-infra, labels: {gateway-conformance: infra}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: gateway-conformance-app-backend, labels: {gateway-conformance: backend}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: gateway-conformance-web-backend, labels: {gateway-conformance: backend}}}
---
apiVersion: v1
kind: Service
metadata: {name: coredns, namespace: gateway-conformance-infra}
spec: {selector: {app: dns}, ports: [{port: 53, protocol: UDP}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns, namespace: gateway-conformance-infra}
spec:
  selector: {matchLabels: {app: dns}}
  template:
    metadata: {labels: {app: dns}}
    spec: {containers: [{name: dns, image: "l4server:latest", imagePullPolicy: Never}]}
---
# The suite waits for a pod in each namespace.
apiVersion: apps/v1
kind: Deployment
metadata: {name: idle, namespace: gateway-conformance-app-backend}
spec:
  selector: {matchLabels: {app: idle}}
  template:
    metadata: {labels: {app: idle}}
    spec: {containers: [{name: idle, image: "podserver:latest", imagePullPolicy: Never}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: idle, namespace: gateway-conformance-web-backend}
spec:
  selector: {matchLabels: {app: idle}}
  template:
    metadata: {labels: {app: idle}}
    spec: {containers: [{name: idle, image: "podserver:latest", imagePullPolicy: Never}]}
