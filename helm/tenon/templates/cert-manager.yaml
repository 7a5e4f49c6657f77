{{- if eq (include "tenon.tls.source" .) "cert-manager" }}
{{- $name := include "tenon.name" . }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" (print $name "-ca") }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "tenon.metadata" (dict "root" $ "suffix" "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "tenon.metadata" (dict "root" $ "suffix" "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: Tenon authority
  secretName: {{ print $name "-ca" | quote }}
  duration: 87600h
  # With the same key, replicas trust each other while a renewal reaches them one by one.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ print $name "-self-signed" | quote }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "tenon.metadata" (dict "root" $ "suffix" "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ print $name "-ca" | quote }}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "tenon.metadata" (dict "root" $) | nindent 2 }}
spec:
  secretName: {{ include "tenon.tls.secret" . | quote }}
  dnsNames: [tenon.internal]
  usages: [digital signature, server auth, client auth]
  duration: 8760h
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
{{- end }}
