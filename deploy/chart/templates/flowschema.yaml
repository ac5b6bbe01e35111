# The FlowSchema of deploy/rbac.yaml, for a service account. A test keeps them equal.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "seawall.dottedName" . }}
  labels: {{- include "seawall.labels" . | nindent 4 }}
spec:
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: exempt}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }} }}
      resourceRules:
        - {verbs: [create], apiGroups: [authentication.k8s.io], resources: [tokenreviews], clusterScope: true}
        - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews, selfsubjectrulesreviews], clusterScope: true}
        - {verbs: [get, list, watch], apiGroups: [""], resources: [configmaps], namespaces: [kube-system]}
        - {verbs: [list, watch], apiGroups: [apiregistration.k8s.io], resources: [apiservices], clusterScope: true}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: [/metrics]}
