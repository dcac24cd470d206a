{{/*
The roles that this release installs, as a JSON list. Each has all that the templates work out from
the values, so that no two of them can disagree on a name.
*/}}
{{- define "heli.roles" -}}
{{- $isTrial := eq .Values.role "both" }}
{{- $prefix := contains "heli" .Release.Name | ternary .Release.Name (print .Release.Name "-heli") }}
{{- if gt (len $prefix) 37 }}
  {{- fail "the release's name is too long for its objects' names; use at most 32 characters" }}
{{- end }}
{{- $roles := list }}
{{- range $role := $isTrial | ternary (list "aggregator" "decryptor") (list .Values.role) }}
  {{- $name := print $prefix "-" $role }}
  {{- $port := eq $role "aggregator" | ternary 7400 7500 }}
  {{- $service := printf "%s.%s.svc" $name $.Release.Namespace }}
  {{- $hosts := list $service (printf "%s-admin.%s.svc" $name $.Release.Namespace) "localhost" $.Values.ingress.host }}
  {{- $roles = append $roles (dict
    "role" $role
    "prefix" $prefix
    "name" $name
    "image" (get $.Values.images $role)
    "port" $port
    "adminPort" (add $port 1)
    "metricsPort" (add $port 2)
    "url" (printf "https://%s:%v" $service ($.Values.service.port | default $port))
    "hosts" ($.Values.tls.hosts | default (compact $hosts))
    "keysSecret" ($.Values.keys.existingSecret | default (print $name "-keys"))
    "tlsSecret" ($.Values.tls.existingSecret | default (print $name (empty $.Values.tls.certManager.issuerRef | ternary "-tls" "-issued")))
    "mutualSecret" ($isTrial | ternary (print $prefix "-aggregator-tls") $.Values.tls.mutualSecret)
    "databaseSecret" ($.Values.database.existingSecret | default (print $name "-db"))
    "databaseUrlKey" (empty $.Values.database.existingSecret | ternary "url" $.Values.database.urlKey)
    "databaseRootsSecret" (empty $.Values.database.existingSecret | ternary (print $name "-db") $.Values.database.rootsSecret)
    "isRunning" (not (empty (lookup "apps/v1" "Deployment" $.Release.Namespace $name)))
  ) }}
{{- end }}
{{- toJson $roles }}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "heli.selector" -}}
app.kubernetes.io/name: heli
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "heli.labels" -}}
{{ include "heli.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
