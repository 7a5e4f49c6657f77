{{- $cloudAccount := include "tenon.account" (list $ "launcher") }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tenon.metadata" (dict "root" $ "name" $cloudAccount "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
{{- range $component := without (include "tenon.components" . | splitList " ") "launcher" "interruption" "all" }}
{{- if eq $cloudAccount (include "tenon.account" (list $ $component)) }}
{{- fail (printf "serviceAccount.name cannot be %s, which is the account of the %s service" $cloudAccount $component) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tenon.metadata" (dict "root" $ "suffix" $component "component" $component) | nindent 2 }}
{{- end }}
