{{- with $test := .Values.loadTest }}
{{- if .secret }}
{{- $prefix := (include "heli.roles" $ | fromJsonArray | first).prefix }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot change, so other values make another one. */}}
  name: {{ $prefix }}-load-{{ list . $.Values.images $.Values.nodeSelector $.Values.tolerations $.Chart.AppVersion | toJson | sha256sum | trunc 6 }}
  labels: {{- include "heli.labels" (list $ "load-test") | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ int .shards }}
  parallelism: {{ int .shards }}
  backoffLimit: {{ mul 3 .shards }}
  activeDeadlineSeconds: {{ int64 .deadlineSeconds }}
  template:
    metadata:
      labels: {{- include "heli.labels" (list $ "load-test") | nindent 8 }}
    spec:
      {{- include "heli.pod" (list $ 65532) | nindent 6 }}
      {{- /* In the same pod, so that it resumes from its folder. */}}
      restartPolicy: OnFailure
      containers:
        - name: load-test
          {{- include "heli.container" (list $ $.Values.images.loadtest) | nindent 10 }}
          resources: {{ toJson .resources }}
          args:
            - --json
            - --config=/etc/heli/load-test/heli.toml
            - --dir=/state
            - --shard=$(JOB_COMPLETION_INDEX)
            {{- range $flag := list "shards" "seed" "clients" "flags" "dropout" "invalid" "rounds" "rate" }}
            {{- if not (kindIs "invalid" (get $test $flag)) }}
            {{- with include "heli.scalar" (get $test $flag) }}
            - --{{ $flag }}={{ . }}
            {{- end }}
            {{- end }}
            {{- end }}
          env:
            - name: HELI_RESULTS_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ quote .secret }}, key: results-token, optional: true }
          volumeMounts:
            - { name: config, mountPath: /etc/heli/load-test, readOnly: true }
            - { name: state, mountPath: /state }
      volumes:
        - name: config
          secret: { secretName: {{ quote .secret }}, defaultMode: 0440 }
        - name: state
          emptyDir: {}
{{- end }}
{{- end }}
