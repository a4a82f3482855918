{{- range $component := list "controller" "appliance" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "weir.metadata" (list $ $component) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-{{ $component }}
  labels: {{- include "weir.labels" (list $ $component) | nindent 4 }}
rules:
  {{- range ($.Files.Get (printf "rules/%s.yaml" $component) | fromYaml).rules }}
  {{- if not $.Values.servicePolicy.enabled }}
  {{- $_ := set . "resources" (without .resources "servicepolicies" "servicepolicies/status") }}
  {{- end }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir-{{ $component }}
  labels: {{- include "weir.labels" (list $ $component) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-{{ $component }}}
subjects: [{kind: ServiceAccount, name: weir-{{ $component }}, namespace: {{ $.Release.Namespace }}}]
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "weir.metadata" (list $ "controller") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [weir-controller], verbs: [get, update]}
  # For the key of flow sync. It can read none.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "weir.metadata" (list $ "controller") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: weir-controller}
subjects: [{kind: ServiceAccount, name: weir-controller, namespace: {{ .Release.Namespace }}}]
---
# For the key of flow sync, and the passwords that BGPPeers and KeepalivedInstances name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "weir.metadata" (list $ "appliance") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "weir.metadata" (list $ "appliance") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: weir-appliance}
subjects: [{kind: ServiceAccount, name: weir-appliance, namespace: {{ .Release.Namespace }}}]
{{- if .Values.servicePolicy.enabled }}
---
# Whoever may edit a namespace's Services may tune them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-edit
  labels:
    {{- include "weir.labels" (list $ "controller") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [rivora.zyvor.dev], resources: [servicepolicies], verbs: [get, list, watch, create, update, patch, delete]}
{{- end }}
{{- if .Values.appliance.external.enabled }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "weir.metadata" (list $ "appliance") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: weir-appliance
{{- end }}
