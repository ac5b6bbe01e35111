apiVersion: v1
kind: ConfigMap
metadata: {name: from-helm}
data: {marker: {{ .Values.marker | quote }}}
