{{- with $issuer := .Values.tls.certManager.issuerRef }}
{{- range include "heli.roles" $ | fromJsonArray }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .name }}
  labels: {{- include "heli.labels" (list $ .role) | nindent 4 }}
spec:
  secretName: {{ .tlsSecret }}
  issuerRef: {{ toJson $issuer }}
  dnsNames: {{ toJson .hosts }}
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
{{- end }}
{{- end }}
