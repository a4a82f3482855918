{{- with .Values.decap }}
{{- if .enabled }}
{{- $self := list $ "decap" }}
{{- $vips := .vips }}
{{- if not $vips }}
{{- range $.Values.pools }}
{{- $vips = concat (default (list) $vips) .addresses }}
{{- end }}
{{- end }}
{{- if not .sources }}
{{- fail "decap.sources is required: list the appliances' addresses, or their tunnel.sources" }}
{{- end }}
{{- if not $vips }}
{{- fail "decap.vips is required, since the chart has no pools: list the addresses of your AddressPools" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "weir.metadata" $self | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "weir.selector" $self | nindent 6 }}
  # Two can run side by side, so an upgrade leaves no gap.
  minReadySeconds: 5
  updateStrategy:
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "weir.labels" $self | nindent 8 }}
    spec:
      {{- include "weir.pod" (append $self .) | nindent 6 }}
      hostNetwork: true
      securityContext: {{- include "weir.hostSecurityContext" . | nindent 8 }}
      containers:
        - name: decap
          {{- include "weir.image" $self | nindent 10 }}
          args:
            - decap
            - {{ printf "--sources=%s" (join "," .sources) | quote }}
            - {{ printf "--vips=%s" (join "," $vips) | quote }}
            {{- range .interfaces }}
            - {{ printf "--interface=%s" . | quote }}
            {{- end }}
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [BPF, NET_ADMIN]}
{{- end }}
{{- end }}
