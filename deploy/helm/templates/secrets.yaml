{{- /*
Each is made once. An upgrade reads it back from the cluster, and an uninstall leaves it. They are
immutable, so a tool that renders without the cluster gets an error and cannot replace them.
*/}}
{{- define "heli.secret" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  labels: {{- include "heli.labels" (list .root .component) | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/resource-policy" "keep") (.annotations | default dict) | toJson }}
type: {{ .type | default "Opaque" }}
immutable: true
data: {{- toYaml .data | nindent 2 }}
{{- end }}

{{- /* A certificate for a list of hosts, under an authority whose key is then forgotten. */}}
{{- define "heli.certificate" }}
{{- $authority := genCA "Heli authority" 3650 }}
{{- $leaf := genSignedCert "Heli" nil . 3650 $authority }}
{{- dict "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) "ca.crt" (b64enc $authority.Cert) | toJson }}
{{- end }}

{{- define "heli.random" }}{{ randBytes 32 | sha256sum }}{{ end }}

{{- range include "heli.roles" . | fromJsonArray }}
{{- $hasVolume := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace (printf "data-%s-db-0" .name) }}
{{- $lost := "this release has data, and no Secret %s to go with it; restore that Secret, or set %s.existingSecret" }}

{{- if not $.Values.keys.existingSecret }}
  {{- $data := (lookup "v1" "Secret" $.Release.Namespace .keysSecret).data }}
  {{- if not $data }}
    {{- if or .isRunning $hasVolume }}{{ fail (printf $lost .keysSecret "keys") }}{{ end }}
    {{- $data = dict "secret-key" (include "heli.random" . | b64enc) "operator-token" (include "heli.random" . | b64enc) }}
  {{- end }}
  {{- include "heli.secret" (dict "root" $ "component" .role "name" .keysSecret "data" $data) }}
{{- end }}

{{- if not $.Values.database.existingSecret }}
  {{- $data := (lookup "v1" "Secret" $.Release.Namespace .databaseSecret).data }}
  {{- if not $data }}
    {{- if or .isRunning $hasVolume }}{{ fail (printf $lost .databaseSecret "database") }}{{ end }}
    {{- $host := printf "%s-db.%s.svc" .name $.Release.Namespace }}
    {{- $password := include "heli.random" . }}
    {{- $data = include "heli.certificate" (list $host) | fromJson }}
    {{- $_ := set $data "password" (b64enc $password) }}
    {{- $_ := set $data "url" (printf "postgres://heli:%s@%s/heli" $password $host | b64enc) }}
  {{- end }}
  {{- include "heli.secret" (dict "root" $ "component" (print .role "-db") "name" .databaseSecret "data" $data) }}
{{- end }}

{{- if not (or $.Values.tls.existingSecret $.Values.tls.certManager.issuerRef) }}
  {{- $found := lookup "v1" "Secret" $.Release.Namespace .tlsSecret }}
  {{- $named := dig "metadata" "annotations" "heli/hosts" (join "," .hosts) $found }}
  {{- range $host := .hosts }}
    {{- if not (has $host (splitList "," $named)) }}
      {{- fail (printf "the certificate in Secret %s does not name %s; for one under a new authority, delete that Secret, upgrade, and restart the pods" $found.metadata.name $host) }}
    {{- end }}
  {{- end }}
  {{- $data := $found.data }}
  {{- if not $data }}{{ $data = include "heli.certificate" .hosts | fromJson }}{{ end }}
  {{- include "heli.secret" (dict "root" $ "component" .role "name" .tlsSecret "data" $data "type" "kubernetes.io/tls" "annotations" (dict "heli/hosts" $named)) }}
{{- end }}
{{- end }}
