---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: controller
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services/status
  verbs:
  - patch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - gatewayclasses
  - gateways
  - referencegrants
  - tcproutes
  - udproutes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - gatewayclasses/status
  - gateways/status
  - tcproutes/status
  - udproutes/status
  verbs:
  - update
- apiGroups:
  - rivora.zyvor.dev
  resources:
  - addresspools
  - appliances
  - bgppeers
  - keepalivedinstances
  - servicepolicies
  verbs:
  - list
  - watch
- apiGroups:
  - rivora.zyvor.dev
  resources:
  - addresspools/status
  - appliances/status
  - elasticips/status
  - keepalivedinstances/status
  - servicepolicies/status
  verbs:
  - update
- apiGroups:
  - rivora.zyvor.dev
  resources:
  - elasticips
  verbs:
  - get
  - list
  - watch
