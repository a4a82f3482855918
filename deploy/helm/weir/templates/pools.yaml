{{- range $name, $spec := .Values.pools }}
---
apiVersion: rivora.zyvor.dev/v1alpha1
kind: AddressPool
metadata:
  name: {{ quote $name }}
  labels: {{- include "weir.labels" (list $ "controller") | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
