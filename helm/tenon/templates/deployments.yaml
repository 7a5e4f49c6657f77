{{- if and .Values.hostNetwork (not .Values.singleDeployment) }}
{{- fail "hostNetwork needs singleDeployment=true, since the services listen on the same ports" }}
{{- end }}
{{- range $component := include "tenon.components" . | splitList " " }}
{{- $this := list $ $component }}
{{- $metadata := include "tenon.metadata" (dict "root" $ "suffix" $component "component" $component) }}
{{- $controller := $.Values.controller }}
{{- $secrets := include "tenon.providers.volumes" $this | fromJsonArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- $metadata | nindent 2 }}
spec:
  replicas: {{ dig $component "replicas" $.Values.replicas $.Values.services | int }}
  revisionHistoryLimit: {{ $.Values.revisionHistoryLimit | int }}
  {{- /* The default's rollingUpdate is merged into the user's strategy, and Recreate refuses it. */}}
  strategy: {{- ternary (pick $.Values.strategy "type") $.Values.strategy (eq (get $.Values.strategy "type") "Recreate") | toYaml | nindent 4 }}
  selector:
    matchLabels: {{- include "tenon.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "tenon.pod.metadata" $this | nindent 6 }}
    spec:
      {{- include "tenon.pod.spec" $this | nindent 6 }}
      {{- if not (kindIs "invalid" $.Values.terminationGracePeriodSeconds) }}
      terminationGracePeriodSeconds: {{ $.Values.terminationGracePeriodSeconds | int }}
      {{- end }}
      {{- with $.Values.initContainers }}
      initContainers: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ $controller.containerName | default "controller" | quote }}
          {{- include "tenon.container" $ | nindent 10 }}
          args: [serve, {{ $component }}]
          env: {{- include "tenon.env" $ | nindent 12 }}
          {{- with $controller.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http-metrics, containerPort: {{ $controller.metrics.port }}}
            - {name: http, containerPort: {{ $controller.healthProbe.port }}}
            - {name: grpc, containerPort: {{ $controller.grpc.port }}}
            {{- if has $component (list "admin" "all") }}
            - {name: admin, containerPort: {{ $controller.admin.port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            # A restart costs a new list of the whole cluster, so a busy minute must not cause one.
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- include "tenon.resources" $this | nindent 12 }}
          {{- if or $.Values.tls.enabled $secrets $controller.extraVolumeMounts }}
          volumeMounts:
            {{- if $.Values.tls.enabled }}
            - {name: tls, mountPath: /etc/tenon/tls, readOnly: true}
            {{- end }}
            {{- range $secrets }}
            - {name: {{ .name }}, mountPath: /etc/tenon/{{ .name }}, readOnly: true}
            {{- end }}
            {{- with $controller.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
        {{- range $sidecar := deepCopy ($controller.sidecarContainer | default list) }}
        {{- $mounts := list }}
        {{- range list $sidecar.volumeMounts $controller.extraVolumeMounts $controller.sidecarVolumeMounts | compact }}
          {{- $mounts = concat $mounts . }}
        {{- end }}
        {{- with $mounts }}
          {{- $_ := set $sidecar "volumeMounts" . }}
        {{- end }}
        {{- list $sidecar | toYaml | nindent 8 }}
        {{- end }}
      {{- if or $.Values.tls.enabled $secrets $.Values.extraVolumes }}
      volumes:
        {{- if $.Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ include "tenon.tls.secret" $ | quote }}
            # Naming the keys leaves out the authority's, and holds the pod back until they are there.
            items:
              - {key: ca.crt, path: ca.crt}
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
        {{- end }}
        {{- with concat $secrets ($.Values.extraVolumes | default list) }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
---
{{- $budget := print ($.Values.podDisruptionBudget.name | default (include "tenon.name" $)) "-" $component }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tenon.metadata" (dict "root" $ "name" $budget "component" $component) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenon.selector" $this | nindent 6 }}
{{- end }}
