---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appliance
rules:
- apiGroups:
  - ""
  resources:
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
