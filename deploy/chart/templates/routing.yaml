{{- with (.Values.routing).ca }}
{{- $ca := include "seawall.certificates" . }}
{{- /* Clients such as Prometheus also check kubelets against their ca.crt. */}}
{{- with lookup "v1" "ConfigMap" "kube-public" "kube-root-ca.crt" }}{{ $ca = print $ca (include "seawall.certificates" (index .data "ca.crt")) }}{{ end }}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $api = . }}{{ end }}
{{- end }}
{{- if not $api }}
{{- fail "routing.ca needs MutatingAdmissionPolicy, which this cluster does not serve; leave it out, and patch workloads with deploy/through-seawall.yaml" }}
{{- end }}
{{- $name := include "seawall.dottedName" $ }}
{{- $mountsToken := "m.name.startsWith('kube-api-access-') && m.mountPath == '/var/run/secrets/kubernetes.io/serviceaccount'" }}
{{- $routable := printf "c.?volumeMounts.orValue([]).exists(m, %s) && !c.?env.orValue([]).exists(e, e.name.startsWith('KUBERNETES_SERVICE_'))" $mountsToken -}}
# Does for labelled pods what deploy/through-seawall.yaml does. The CA travels in an annotation,
# so that no namespace needs a ConfigMap.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "seawall.labels" $ | nindent 4 }}
spec:
  failurePolicy: Ignore # the pod then uses the apiserver, as it would without seawall
  reinvocationPolicy: IfNeeded # for sidecars that webhooks add
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [seawall]}]
  matchConditions:
    - name: uses-cluster-dns
      expression: >-
        object.spec.dnsPolicy == 'ClusterFirstWithHostNet' ||
        object.spec.dnsPolicy == 'ClusterFirst' && !object.spec.?hostNetwork.orValue(false)
    - name: searches-for-the-name # musl does so only if ndots is above its two dots
      expression: >-
        !object.spec.?dnsConfig.?options.orValue([]).exists(o, o.name == 'ndots' && o.?value.orValue('') in ['0', '1', '2'])
    - name: has-a-container-to-route
      expression: >-
        object.spec.containers.exists(c, {{ $routable }}) ||
        object.spec.?initContainers.orValue([]).exists(c, {{ $routable }})
  # One patch, so that no container gets the address without the CA.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/seawall.dev~1ca', value: {{ toJson $ca }}}] +
          (object.spec.volumes.exists(v, v.name == 'seawall-api-access') ? [] : [JSONPatch{op: 'add', path: '/spec/volumes/-', value: Object.spec.volumes{
            name: 'seawall-api-access',
            projected: Object.spec.volumes.projected{sources: [
              Object.spec.volumes.projected.sources{
                serviceAccountToken: Object.spec.volumes.projected.sources.serviceAccountToken{path: 'token', expirationSeconds: 3607}
              },
              Object.spec.volumes.projected.sources{downwardAPI: Object.spec.volumes.projected.sources.downwardAPI{items: [
                {{- range $path, $field := dict "ca.crt" "metadata.annotations['seawall.dev/ca']" "namespace" "metadata.namespace" }}
                Object.spec.volumes.projected.sources.downwardAPI.items{path: '{{ $path }}', fieldRef: {'fieldPath': "{{ $field }}"}},
                {{- end }}
              ]}}
            ]}
          }}])
          {{- range $list := list "initContainers" "containers" }}
          {{- $each := printf "object.spec.?%s.orValue([]).transformList(i, c, %s," $list $routable }}
          {{- $at := printf "'/spec/%s/' + string(i) + " $list }} +
          {{ $each }}
            JSONPatch{op: 'replace', value: 'seawall-api-access',
              path: {{ $at }}'/volumeMounts/' + string(c.volumeMounts.transformList(j, m, {{ $mountsToken }}, j)[0]) + '/name'}) +
          {{ printf "object.spec.?%s.orValue([]).transformList(i, c, !has(c.env) && %s," $list $routable }}
            JSONPatch{op: 'add', path: {{ $at }}'/env', value: []})
          {{- range $variable, $value := dict "HOST" (printf "%s.%s.svc" $.Release.Name $.Release.Namespace) "PORT" (toString $.Values.service.port) }} +
          {{ $each }}
            JSONPatch{op: 'add', path: {{ $at }}'/env/0', value: {'name': 'KUBERNETES_SERVICE_{{ $variable }}', 'value': '{{ $value }}'}})
          {{- end }}
          {{- end }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}.pods
  labels: {{- include "seawall.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  matchResources:
    objectSelector:
      matchLabels: {seawall.dev/route: {{ $.Release.Name | quote }}}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}.namespaces
  labels: {{- include "seawall.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  matchResources:
    namespaceSelector:
      matchLabels: {seawall.dev/route: {{ $.Release.Name | quote }}}
      # Seawall needs DNS, the network and its volume's driver before it can start.
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
    objectSelector: # a pod's own label comes first
      matchExpressions: [{key: seawall.dev/route, operator: DoesNotExist}]
{{- end }}
