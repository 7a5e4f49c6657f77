{{- define "tenon.tls.job" -}}
template:
  metadata:
    {{- /* Without podAnnotations and podLabels: a sidecar that they inject would keep the Job from ending. */}}
    labels: {{- include "tenon.selector" (list . "tls") | nindent 6 }}
  spec:
    {{- include "tenon.pod.spec" (list . "tls") | nindent 4 }}
    restartPolicy: OnFailure
    containers:
      - name: certificate
        {{- include "tenon.container" . | nindent 8 }}
        args: [certificate, --secret, {{ include "tenon.tls.secret" . | quote }}]
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 128Mi}
{{- end }}

{{- if eq (include "tenon.tls.source" .) "chart" }}
{{- $metadata := include "tenon.metadata" (dict "root" $ "suffix" "tls" "component" "tls") }}
{{- $name := include "tenon.tls.secret" . }}
{{- $job := include "tenon.tls.job" . }}
# Empty, so that every render is the same and holds no key. The Job fills it, and upgrades leave its data alone.
apiVersion: v1
kind: Secret
metadata: {{- $metadata | nindent 2 }}
type: Opaque
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ .Release.Namespace | quote }}}
---
{{- $version := print $job .Release.Revision | sha256sum | trunc 8 }}
# A Job cannot be changed, so each version has a name of its own. It is no hook, so that any tool can apply it.
apiVersion: batch/v1
kind: Job
metadata: {{- include "tenon.metadata" (dict "root" $ "suffix" (print "tls-" $version) "component" "tls") | nindent 2 }}
spec: {{- $job | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- $metadata | nindent 2 }}
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 0
  jobTemplate:
    spec: {{- $job | nindent 6 }}
{{- end }}
