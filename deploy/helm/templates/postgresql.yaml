{{- if not .Values.database.existingSecret }}
{{- $bundled := .Values.database.bundled }}
{{- range include "heli.roles" . | fromJsonArray }}
{{- $component := list $ (print .role "-db") }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}-db
  labels: {{- include "heli.labels" $component | nindent 4 }}
spec:
  selector: {{- include "heli.selector" $component | nindent 4 }}
  ports:
    - { name: postgresql, port: 5432 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .name }}-db
  labels: {{- include "heli.labels" $component | nindent 4 }}
spec:
  serviceName: {{ .name }}-db
  replicas: 1
  {{- /* Otherwise a pod that is not ready would never be replaced. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "heli.selector" $component | nindent 6 }}
  template:
    metadata:
      {{- /* Without the version, so that an upgrade of Heli does not restart its database. */}}
      labels: {{- include "heli.selector" $component | nindent 8 }}
    spec:
      {{- /* The image's user `postgres`. */}}
      {{- include "heli.pod" (list $ 999) | nindent 6 }}
      containers:
        - name: postgresql
          {{- include "heli.container" (list $ $.Values.images.postgresql) | nindent 10 }}
          resources: {{ toJson $bundled.resources }}
          args:
            - postgres
            - --ssl=on
            - --ssl_cert_file=/secrets/tls.crt
            - --ssl_key_file=/secrets/tls.key
            {{- range $key, $value := $bundled.settings }}
            - {{ printf "--%s=%s" $key (include "heli.scalar" $value) | quote }}
            {{- end }}
          env:
            - { name: POSTGRES_USER, value: heli }
            - { name: POSTGRES_PASSWORD_FILE, value: /secrets/password }
            {{- /* PostgreSQL must own its folder, and root owns the volume's. */}}
            - { name: PGDATA, value: /var/lib/postgresql/data/heli }
          ports:
            - { name: postgresql, containerPort: 5432 }
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --username=heli] }
            periodSeconds: 3
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: scratch, mountPath: /var/run/postgresql, subPath: run }
            - { name: scratch, mountPath: /tmp, subPath: tmp }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - name: secrets
          secret: { secretName: {{ .databaseSecret }}, defaultMode: 0440 }
        - { name: scratch, emptyDir: {} }
        - { name: shared-memory, emptyDir: { medium: Memory } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $bundled.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $bundled.storage }} }
{{- end }}
{{- end }}
