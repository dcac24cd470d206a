{{- $monitoring := .Values.monitoring }}
{{- $roles := include "heli.roles" . | fromJsonArray }}
{{- $name := trimSuffix (print "-" (first $roles).role) (first $roles).name }}
{{- $labels := merge (include "heli.labels" (list $ "monitoring") | fromYaml) $monitoring.labels }}
{{- if and $monitoring.alerts (not $monitoring.serviceMonitor) }}
  {{- fail "monitoring.alerts needs monitoring.serviceMonitor, whose labels the rules select" }}
{{- end }}

{{- if $monitoring.serviceMonitor }}
{{- range $roles }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "heli.selector" (list $ (print .role "-admin")) | nindent 6 }}
  endpoints:
    - port: metrics
      relabelings:
        - { action: replace, targetLabel: job, replacement: heli-{{ .role }} }
        - { action: replace, targetLabel: release, replacement: {{ quote $.Release.Name }} }
{{- end }}
{{- end }}

{{- if $monitoring.alerts }}
{{- $own := printf `job=~"heli-.+", namespace="%s", release="%s"` .Release.Namespace .Release.Name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace `job=~"heli-.+"` $own | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{- merge (dict "grafana_dashboard" "1") $labels | toYaml | nindent 4 }}
data:
  heli.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
