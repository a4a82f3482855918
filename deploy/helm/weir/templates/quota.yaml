{{- $classes := list .Values.controller.priorityClassName }}
{{- range list .Values.appliance.daemonSet .Values.decap }}
{{- if (.).enabled }}
{{- $classes = append $classes .priorityClassName }}
{{- end }}
{{- end }}
{{- $critical := list }}
{{- range list "system-cluster-critical" "system-node-critical" }}
{{- if has . $classes }}
{{- $critical = append $critical . }}
{{- end }}
{{- end }}
{{- if $critical -}}
# Some clusters, such as GKE's, admit pods of these classes only to a namespace that has a quota for them.
# This one is there to exist, and not to limit.
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "weir.metadata" (list $ "critical-pods") | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ toJson $critical }}}
{{- end }}
