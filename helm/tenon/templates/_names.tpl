{{/* The release's name, with nameOverride added unless it has that already. */}}
{{- define "tenon.fullname" -}}
{{- $name := .Values.nameOverride | default "" }}
{{- .Values.fullnameOverride | default (contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name)) }}
{{- end }}

{{/* Short enough for the longest suffix, and for a CronJob's name. */}}
{{- define "tenon.name" -}}
{{ include "tenon.fullname" . | replace "." "-" | trunc 45 | trimSuffix "-" }}
{{- end }}

{{/* The arguments of `tenon serve` that get a Deployment, separated by spaces. */}}
{{- define "tenon.components" -}}
{{ if .Values.singleDeployment }}all{{ else }}{{ keys .Values.services | sortAlpha | join " " }}{{ end }}
{{- end }}

{{/* The component that runs a service. Takes (list $ service). */}}
{{- define "tenon.host" -}}
{{ if (first .).Values.singleDeployment }}all{{ else }}{{ last . }}{{ end }}
{{- end }}

{{/* The ServiceAccount of a component. Takes (list $ component). */}}
{{- define "tenon.account" -}}
{{- $ := first . }}
{{- if has (last .) (list "launcher" "interruption" "all") }}
{{- $.Values.serviceAccount.name | default (include "tenon.fullname" $) }}
{{- else }}
{{- include "tenon.name" $ }}-{{ last . }}
{{- end }}
{{- end }}

{{/* Selects a component's pods, or all of the release's for "". Takes (list $ component). */}}
{{- define "tenon.selector" -}}
app.kubernetes.io/name: {{ (first .).Values.nameOverride | default "tenon" | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/*
An object's metadata. Takes a dict with `root`, and any of `suffix` or `name`, `component`, `labels`,
`annotations` and `clusterScoped`.
*/}}
{{- define "tenon.metadata" -}}
{{- $ := .root }}
{{- $labels := include "tenon.selector" (list $ .component) | fromYaml }}
{{- $_ := set $labels "app.kubernetes.io/version" $.Chart.AppVersion }}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $.Release.Service }}
{{- $name := .name | default (list (include "tenon.name" $) .suffix | compact | join "-") -}}
name: {{ $name | quote }}
{{- if not .clusterScoped }}
namespace: {{ $.Release.Namespace | quote }}
{{- end }}
labels: {{- merge $labels (.labels | default dict) $.Values.additionalLabels | toYaml | nindent 2 }}
{{- with merge dict (.annotations | default dict) $.Values.additionalAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Where the certificate comes from: chart, cert-manager, secret, or nothing without TLS. */}}
{{- define "tenon.tls.source" -}}
{{- with .Values.tls }}
{{- if and .existingSecret .certManager.enabled }}
{{- fail "set either tls.existingSecret or tls.certManager.enabled, not both" }}
{{- end }}
{{- if not .enabled }}{{ else if .existingSecret }}secret{{ else if .certManager.enabled }}cert-manager{{ else }}chart{{ end }}
{{- end }}
{{- end }}

{{/* Each issuer has a Secret of its own, so that neither overwrites the other's after a switch. */}}
{{- define "tenon.tls.secret" -}}
{{- $suffix := ternary "cert-manager" "tls" .Values.tls.certManager.enabled }}
{{- .Values.tls.existingSecret | default (printf "%s-%s" (include "tenon.name" .) $suffix) }}
{{- end }}
