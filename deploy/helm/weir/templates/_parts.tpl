{{/* Each of these takes the root context and a component: controller, appliance or decap. */}}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "weir.metadata" -}}
name: weir-{{ index . 1 }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "weir.labels" . | nindent 2 }}
{{- end }}

{{- define "weir.image" -}}
{{- $image := (first .).Values.image -}}
{{- $name := ternary "weir-controller" "weir" (eq (index . 1) "controller") -}}
image: "{{ with $image.registry }}{{ trimSuffix "/" . }}/{{ end }}{{ $name }}:{{ $image.tag | default (first .).Chart.AppVersion }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* This one also takes the component's values. */}}
{{- define "weir.pod" -}}
{{- $values := last . -}}
{{- if eq (index . 1) "decap" -}}
automountServiceAccountToken: false
{{- else -}}
serviceAccountName: weir-{{ index . 1 }}
{{- end }}
nodeSelector:
  {{- range $key, $value := merge (deepCopy $values.nodeSelector) (dict "kubernetes.io/os" "linux") }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
