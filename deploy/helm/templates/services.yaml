{{- range include "heli.roles" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  labels: {{- include "heli.labels" (list $ .role) | nindent 4 }}
  annotations: {{ toJson $.Values.service.annotations }}
spec:
  type: {{ $.Values.service.type }}
  {{- if ne $.Values.service.type "ClusterIP" }}
  {{- /* It keeps clients' addresses, which the limits go by. */}}
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "heli.selector" (list $ .role) | nindent 4 }}
  ports:
    - { name: grpc, port: {{ $.Values.service.port | default .port }}, targetPort: grpc }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}-admin
  labels: {{- include "heli.labels" (list $ (print .role "-admin")) | nindent 4 }}
spec:
  selector: {{- include "heli.selector" (list $ .role) | nindent 4 }}
  ports:
    - { name: admin, port: {{ .adminPort }}, targetPort: admin }
    - { name: metrics, port: {{ .metricsPort }}, targetPort: metrics }
{{- end }}
