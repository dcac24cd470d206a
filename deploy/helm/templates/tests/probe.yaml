{{- /* Passes if the Service leads to a replica that shows the right certificate and has its database. */}}
{{- range include "heli.roles" . | fromJsonArray }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .name }}-test
  labels: {{- include "heli.labels" (list $ (print .role "-test")) | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "heli.pod" (list $ 65532) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: probe
      {{- include "heli.container" (list $ .image) | nindent 6 }}
      {{- include "heli.smallResources" . | nindent 6 }}
      args:
        - probe
        - {{ .url }}
        - --name={{ first .hosts }}
        {{- /* A network policy may take a moment to admit a new pod. */}}
        - --wait=20s
      {{- if not $.Values.tls.public }}
        - --roots=/roots/ca.crt
      volumeMounts:
        - { name: roots, mountPath: /roots, readOnly: true }
  volumes:
    - name: roots
      secret:
        secretName: {{ quote .tlsSecret }}
        items: [{ key: ca.crt, path: ca.crt }]
      {{- end }}
{{- end }}
