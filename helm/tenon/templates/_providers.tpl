{{/* The built-in providers, separated by commas. A list that is null means the default. */}}
{{- define "tenon.providers" -}}
{{ if kindIs "invalid" .Values.providers }}aws{{ else }}{{ join "," .Values.providers }}{{ end }}
{{- end }}

{{/* Not empty if a built-in provider is on. Takes (list $ provider). */}}
{{- define "tenon.uses" -}}
{{ if include "tenon.providers" (first .) | splitList "," | has (last .) }}true{{ end }}
{{- end }}

{{/* The kinds of node class that the built-in providers serve, as a YAML map by provider. */}}
{{- define "tenon.classes.builtIn" -}}
aws:
  - {group: karpenter.k8s.aws, plural: ec2nodeclasses}
azure:
  - {group: karpenter.azure.com, plural: aksnodeclasses}
  - {group: karpenter.azure.com, plural: azurenodeclasses}
cluster-api:
  - {group: karpenter.cluster.x-k8s.io, plural: clusterapinodeclasses}
{{- end }}

{{/* The `group` and `plural` of each kind of node class that is served, as a JSON list. */}}
{{- define "tenon.classes" -}}
{{- $kinds := list }}
{{- range $provider, $own := include "tenon.classes.builtIn" . | fromYaml }}
  {{- if include "tenon.uses" (list $ $provider) }}
    {{- $kinds = concat $kinds $own }}
  {{- end }}
{{- end }}
{{- concat $kinds (.Values.plugins | default list) | toJson }}
{{- end }}

{{/* The providers' variables, as a JSON map. Those that are empty are not set. */}}
{{- define "tenon.providers.env" -}}
{{- $env := dict }}
{{- $providers := include "tenon.providers" . }}
{{- if ne $providers "aws" }}
  {{- $_ := set $env "PROVIDERS" ($providers | default "none") }}
{{- end }}

{{- if include "tenon.uses" (list $ "azure") }}
  {{- $azure := .Values.azure | default dict }}
  {{- $_ := required "the provider azure needs azure.subscriptionId" $azure.subscriptionId }}
  {{- $isManaged := eq (toString $azure.credential) "managed-identity" }}
  {{- /* With workload identity, Azure's webhook takes the client id from the ServiceAccount. */}}
  {{- range $name, $value := ternary $azure (omit $azure "clientId") $isManaged }}
    {{- $_ = set $env (print "AZURE_" (snakecase $name | upper)) $value }}
  {{- end }}
{{- end }}

{{- if include "tenon.uses" (list $ "cluster-api") }}
  {{- $clusterApi := .Values.clusterApi | default dict }}
  {{- $_ := required "the provider cluster-api needs clusterApi.namespace" $clusterApi.namespace }}
  {{- range $name, $value := omit $clusterApi "kubeconfigSecret" "kubeconfigKey" }}
    {{- $_ = set $env (print "CLUSTER_API_" (snakecase $name | upper)) $value }}
  {{- end }}
  {{- if $clusterApi.kubeconfigSecret }}
    {{- $_ = set $env "CLUSTER_API_KUBECONFIG" "/etc/tenon/cluster-api/kubeconfig" }}
  {{- end }}
{{- end }}

{{- $tls := .Values.pluginTls | default dict }}
{{- $plugins := list }}
{{- range .Values.plugins }}
  {{- if and (hasPrefix "https:" .url) (not $tls.secret) }}
    {{- fail (printf "the plug-in for %s has an https URL, which needs pluginTls.secret" .kind) }}
  {{- end }}
  {{- $plugins = append $plugins (printf "%s.%s/%s/%s=%s" .kind .group .version .plural .url) }}
{{- end }}
{{- $_ := set $env "PLUGINS" (join "," $plugins) }}
{{- if and $plugins $tls.secret }}
  {{- $_ = set $env "PLUGIN_CA_FILE" "/etc/tenon/plugins/ca.crt" }}
  {{- if $tls.clientCertificate }}
    {{- $_ = set $env "PLUGIN_CERT_FILE" "/etc/tenon/plugins/tls.crt" }}
    {{- $_ = set $env "PLUGIN_KEY_FILE" "/etc/tenon/plugins/tls.key" }}
  {{- end }}
{{- end }}
{{- toJson $env }}
{{- end }}

{{/* Not empty if the launcher signs in to Azure as its ServiceAccount. */}}
{{- define "tenon.azure.workloadIdentity" -}}
{{- $credential := dig "credential" "" (.Values.azure | default dict) }}
{{- if and (include "tenon.uses" (list $ "azure")) (ne $credential "managed-identity") }}true{{ end }}
{{- end }}

{{/*
The providers' Secrets that a component needs, as a JSON list of volumes. Each is mounted in /etc/tenon under its
name. Takes (list $ component).
*/}}
{{- define "tenon.providers.volumes" -}}
{{- $ := first . }}
{{- $volumes := list }}
{{- $clusterApi := $.Values.clusterApi | default dict }}
{{- if and (include "tenon.uses" (list $ "cluster-api")) $clusterApi.kubeconfigSecret (has (last .) (list "launcher" "all")) }}
  {{- $items := list (dict "key" ($clusterApi.kubeconfigKey | default "value") "path" "kubeconfig") }}
  {{- $volumes = append $volumes (dict "name" "cluster-api" "secret" (dict "secretName" $clusterApi.kubeconfigSecret "items" $items)) }}
{{- end }}
{{- $tls := $.Values.pluginTls | default dict }}
{{- if and $.Values.plugins $tls.secret (has (last .) (list "launcher" "interruption" "all")) }}
  {{- $items := list }}
  {{- range $tls.clientCertificate | default false | ternary (list "ca.crt" "tls.crt" "tls.key") (list "ca.crt") }}
    {{- $items = append $items (dict "key" . "path" .) }}
  {{- end }}
  {{- $volumes = append $volumes (dict "name" "plugins" "secret" (dict "secretName" $tls.secret "items" $items)) }}
{{- end }}
{{- toJson $volumes }}
{{- end }}
