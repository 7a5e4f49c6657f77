{{- range $role, $verbs := dict "reader" (list "get") "operator" (list "get" "update") }}
{{- $metadata := include "tenon.metadata" (dict "root" $ "suffix" (print "admin-" $role) "clusterScoped" true) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [tenon.sh], resources: [admin], verbs: {{ toJson $verbs }}}
{{- with get $.Values.admin (print $role "s") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ ($metadata | fromYaml).name | quote }}}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- $metadata := include "tenon.metadata" (dict "root" $ "suffix" "admin-connect") }}
---
# What the CLI needs to find the admin API and reach it. A Role, so that it opens no pod of another namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- $readers := .Values.admin.readersMayPortForward | default false | ternary .Values.admin.readers (list) }}
{{- with concat $readers .Values.admin.operators | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ ($metadata | fromYaml).name | quote }}}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
