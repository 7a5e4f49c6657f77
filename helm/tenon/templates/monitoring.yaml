{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- $component := dict "action" "replace" "sourceLabels" (list "__meta_kubernetes_pod_label_app_kubernetes_io_component") "targetLabel" "component" }}
{{- $endpoint := merge (dict "port" "http-metrics") .endpointConfig (pick . "metricRelabelings") }}
{{- $relabelings := concat (list $component) .relabelings ($endpoint.relabelings | default list) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "tenon.metadata" (dict "root" $ "labels" .additionalLabels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tenon.selector" (list $ "metrics") | nindent 6 }}
  {{- with .sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
  endpoints: {{- set $endpoint "relabelings" $relabelings | list | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $scope := printf "job=%q, namespace=%q" (include "tenon.name" .) .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "tenon.metadata" (dict "root" $ "labels" .Values.alerts.additionalLabels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "job=\"tenon\"" $scope | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tenon.metadata" (dict "root" $ "suffix" "dashboard" "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  tenon.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
