---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appliance
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - nodes
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - gateways
  - referencegrants
  - tcproutes
  - udproutes
  verbs:
  - list
  - watch
- apiGroups:
  - rivora.zyvor.dev
  resources:
  - addresspools
  - bgppeers
  - elasticips
  - keepalivedinstances
  - servicepolicies
  verbs:
  - list
  - watch
- apiGroups:
  - rivora.zyvor.dev
  resources:
  - appliances
  verbs:
  - create
  - list
  - patch
  - watch
- apiGroups:
  - rivora.zyvor.dev
  resources:
  - appliances/status
  verbs:
  - patch
