{{/* A quantity as a plain number: of CPUs, or of bytes. */}}
{{- define "tenon.quantity" -}}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[a-zA-Z]*$" (toString .) }}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit) }}
{{- end }}

{{/*
A component's resources. Takes (list $ component).

The percentages of the services add up to 50, so that two replicas of each together request what
`controller.resources` says. That is what fits on one small system node.
*/}}
{{- define "tenon.resources" -}}
{{- $ := first . }}
{{- $own := (get $.Values.services (last .) | default dict).resources }}
{{- if $own }}
  {{- toYaml $own }}
{{- else }}
  {{- $percent := get (dict "batcher" 5 "scheduler" 14 "launcher" 11 "interruption" 3 "disruption" 11 "admin" 6 "all" 50) (last .) }}
  {{- $resources := deepCopy ($.Values.controller.resources | default dict) }}
  {{- $requests := $resources.requests | default dict }}
  {{- $whole := merge dict $requests ($resources.limits | default dict) (dict "cpu" 1 "memory" "1Gi") }}
  {{- $milliCpus := mulf (include "tenon.quantity" $whole.cpu) 10 $percent | floor | int }}
  {{- $mebibytes := divf (mulf (include "tenon.quantity" $whole.memory) $percent) 100 1048576 | floor | int }}
  {{- $shares := dict "cpu" (printf "%dm" $milliCpus) "memory" (printf "%dMi" $mebibytes) }}
  {{- set $resources "requests" (merge $shares $requests) | toYaml }}
{{- end }}
{{- end }}
