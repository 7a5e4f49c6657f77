apiVersion: v1
kind: Service
metadata: {{- include "tenon.metadata" (dict "root" $ "component" "metrics" "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  # A replica that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector: {{- include "tenon.selector" (list $ "") | nindent 4 }}
  ports:
    - {name: http-metrics, port: {{ .Values.controller.metrics.port }}, targetPort: http-metrics}
---
apiVersion: v1
kind: Service
metadata: {{- include "tenon.metadata" (dict "root" $ "suffix" "admin" "component" "admin") | nindent 2 }}
spec:
  selector: {{- include "tenon.selector" (list $ (include "tenon.host" (list $ "admin"))) | nindent 4 }}
  ports:
    - {name: admin, port: {{ .Values.controller.admin.port }}, targetPort: admin}
