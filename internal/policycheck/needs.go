package policycheck

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
)

const (
	nodePrefix      = "system:node:"
	bootstrapPrefix = "system:bootstrap:"
	bootstrappers   = "system:bootstrappers"
	systemAccount   = serviceaccount.ServiceAccountUsernamePrefix + "kube-system:"

	anyNode           = nodePrefix + anything
	scheduler         = "system:kube-scheduler"
	controllerManager = "system:kube-controller-manager"

	// What seawall charges for a GET or a heartbeat, for writing a node, and for a load that
	// it has never measured.
	lightCost, writeCost, loadCost = 500 * time.Microsecond, 3 * time.Millisecond, 50 * time.Millisecond
	// A watch is renewed about this often, and may then have to load again.
	watchRenewal = 5 * time.Minute
)

// A need is a request without which the cluster stops doing its job.
type need struct {
	policy.Request
	// every is how often one client sends it in a quiet cluster, or zero if unknown.
	every time.Duration
	// everywhere says that it is sent in every namespace, and not only in its own.
	everywhere bool
}

// A needRow is a row of needs: each of its users sends each verb to each resource. A
// user without a colon is an account of kube-system. A resource is written as
// RESOURCE[.GROUP][/SUBRESOURCE].
type needRow struct {
	users, verbs, resources string
	scope, namespace        string
	every                   time.Duration
}

const (
	loading = "list watch"
	leases  = "leases.coordination.k8s.io"
	system  = "kube-system"
)

// needTable leaves out what a cluster can do without for a while, such as events and
// deleting nodes. An object in kube-system stands for those of every namespace.
var needTable = []needRow{
	{anyNode, "update", leases, "object", "kube-node-lease", 10 * time.Second},
	{anyNode, "get create", leases, "object", "kube-node-lease", watchRenewal},
	{anyNode, "get patch create", "nodes", "object", "", watchRenewal},
	{anyNode, "patch", "nodes/status", "object", "", time.Minute},
	{anyNode, loading, "pods", "node", "", watchRenewal},
	{anyNode, loading, "nodes", "object", "", watchRenewal},
	{anyNode, loading, "services csidrivers.storage.k8s.io runtimeclasses.node.k8s.io", "cluster", "", watchRenewal},
	{anyNode, loading, "configmaps secrets", "object", system, watchRenewal},
	{anyNode, "get create delete", "pods", "object", system, watchRenewal},
	{anyNode, "get", "persistentvolumeclaims", "object", system, watchRenewal},
	{anyNode, "get", "persistentvolumes volumeattachments.storage.k8s.io csinodes.storage.k8s.io", "object", "", watchRenewal},
	{anyNode, "patch", "pods/status", "object", system, time.Minute},
	{anyNode, "create", "serviceaccounts/token", "object", system, watchRenewal},
	{anyNode, "create", "tokenreviews.authentication.k8s.io subjectaccessreviews.authorization.k8s.io", "object", "", watchRenewal},
	{anyNode + " " + bootstrapPrefix + anything, "create " + loading, "certificatesigningrequests.certificates.k8s.io", "object", "", time.Hour},

	{scheduler + " " + controllerManager + " system:cloud-controller-manager", "get update", leases, "object", system, 2 * time.Second},
	{"system:apiserver", "update", leases, "object", system, 10 * time.Second},
	{scheduler, "create", "pods/binding", "object", system, time.Second},
	{scheduler, "patch", "pods/status", "object", system, time.Minute},
	{scheduler + " " + controllerManager, loading, `pods nodes namespaces services persistentvolumes persistentvolumeclaims
		replicationcontrollers replicasets.apps statefulsets.apps poddisruptionbudgets.policy storageclasses.storage.k8s.io
		csinodes.storage.k8s.io csidrivers.storage.k8s.io csistoragecapacities.storage.k8s.io volumeattachments.storage.k8s.io`, "cluster", "", watchRenewal},
	{controllerManager, loading, `configmaps secrets serviceaccounts endpoints resourcequotas limitranges podtemplates deployments.apps
		daemonsets.apps controllerrevisions.apps jobs.batch cronjobs.batch horizontalpodautoscalers.autoscaling
		endpointslices.discovery.k8s.io ingresses.networking.k8s.io networkpolicies.networking.k8s.io priorityclasses.scheduling.k8s.io
		certificatesigningrequests.certificates.k8s.io clusterroles.rbac.authorization.k8s.io clusterrolebindings.rbac.authorization.k8s.io
		roles.rbac.authorization.k8s.io rolebindings.rbac.authorization.k8s.io customresourcedefinitions.apiextensions.k8s.io ` + leases, "cluster", "", watchRenewal},
	{controllerManager, "get", "serviceaccounts", "object", system, watchRenewal},
	{controllerManager, "create", "serviceaccounts/token", "object", system, time.Minute},

	{"replicaset-controller daemon-set-controller statefulset-controller job-controller", "create delete", "pods", "object", system, time.Second},
	{"replicaset-controller", "update", "replicasets.apps/status", "object", system, time.Second},
	{"deployment-controller", "create update", "replicasets.apps", "object", system, 10 * time.Second},
	{"deployment-controller", "update", "deployments.apps/status", "object", system, time.Second},
	{"daemon-set-controller statefulset-controller", "create", "controllerrevisions.apps", "object", system, watchRenewal},
	{"cronjob-controller", "create", "jobs.batch", "object", system, time.Minute},
	{"node-controller", "get patch", "nodes", "object", "", 10 * time.Second},
	{"node-controller", "update", "nodes/status", "object", "", 10 * time.Second},
	{"endpointslice-controller", "create update", "endpointslices.discovery.k8s.io", "object", system, time.Second},
	{"endpoint-controller", "create update", "endpoints", "object", system, time.Second},
	{"attachdetach-controller", "create", "volumeattachments.storage.k8s.io", "object", "", time.Minute},
	{"persistent-volume-binder", "update", "persistentvolumeclaims", "object", system, time.Minute},
	{"persistent-volume-binder", "update", "persistentvolumes", "object", "", time.Minute},
	{"certificate-controller", "update", "certificatesigningrequests.certificates.k8s.io/approval certificatesigningrequests.certificates.k8s.io/status", "object", "", time.Minute},
	{"service-account-controller", "create", "serviceaccounts", "object", system, time.Minute},
	{"root-ca-cert-publisher", "create", "configmaps", "object", system, time.Minute},
	{"system:kube-proxy kube-proxy coredns", loading, "services endpointslices.discovery.k8s.io", "cluster", "", watchRenewal},
	{"system:kube-proxy kube-proxy", loading, "nodes", "object", "", watchRenewal},
	{"coredns", loading, "namespaces", "cluster", "", watchRenewal},
}

// needsOf returns what nodes and the given users need.
func needsOf(users []string) (needs []need) {
	idle := sets.New(users...)
	for _, d := range needTable {
		for name := range strings.FieldsSeq(d.users) {
			if !strings.Contains(name, ":") {
				name = systemAccount + name
			}
			if isPattern(name) || slices.Contains(users, name) {
				needs = append(needs, d.of(name)...)
				idle.Delete(name)
			}
		}
	}
	for _, name := range users {
		// A controller of the cluster's own most likely elects a leader.
		if idle.Has(name) && !strings.HasPrefix(name, systemAccount) {
			namespace, _, _ := serviceaccount.SplitUsername(name)
			needs = append(needs, needRow{name, "get update", leases, "object", cmp.Or(namespace, system), 10 * time.Second}.of(name)...)
		}
		for _, path := range []string{"/api", "/apis"} {
			discovery := need{Request: sentBy(name), every: time.Hour}
			discovery.Verb, discovery.Path = "get", path
			needs = append(needs, discovery)
		}
	}
	return needs
}

func (d needRow) of(name string) (needs []need) {
	for resource := range strings.FieldsSeq(d.resources) {
		for verb := range strings.FieldsSeq(d.verbs) {
			r := sentBy(name)
			qualified, subresource, _ := strings.Cut(resource, "/")
			parsed := schema.ParseGroupResource(qualified)
			r.Verb, r.APIGroup, r.Resource, r.Subresource, r.Scope, r.Namespace = verb, parsed.Group, parsed.Resource, subresource, d.scope, d.namespace
			if d.scope == "object" && (verb != "create" || subresource != "") {
				r.Name = name[strings.LastIndex(name, ":")+1:]
			}
			switch {
			case verb == "list":
				r.Cost = loadCost
			case verb != "get" && verb != "watch" && resource != leases && !strings.HasSuffix(parsed.Resource, "reviews"):
				r.Cost = writeCost
			}
			if verb == "list" || verb == "watch" {
				r.FieldSelectorKeys = map[string][]string{"node": {"spec.nodeName"}, "object": {"metadata.name"}}[d.scope]
			}
			if name == scheduler && resource == "pods" { // it leaves out those that have ended
				r.FieldSelectorKeys, r.NegatedFieldKeys = []string{"status.phase"}, []string{"status.phase"}
			}
			r.Force = verb == "delete" && name == anyNode // once the containers are gone
			needs = append(needs, need{r, d.every, d.namespace == system && resource != leases && name != controllerManager})
		}
	}
	return needs
}

func sentBy(name string) policy.Request {
	program := name[strings.LastIndex(name, ":")+1:]
	switch {
	case isPattern(name):
		program = "kubelet"
	case strings.HasPrefix(name, systemAccount) && program != "coredns" && program != "kube-proxy":
		program = "kube-controller-manager"
	}
	return policy.Request{User: name, Groups: groupsOf(name), UserAgent: program + "/v1", Cost: lightCost}
}

// workloadOf names the workload of a request.
func workloadOf(r *policy.Request) string {
	for _, group := range []string{user.NodesGroup, bootstrappers} {
		if slices.Contains(r.Groups, group) {
			return group
		}
	}
	return r.User
}

// safeToRefuse reports whether the cluster keeps working while such requests are refused.
func safeToRefuse(r *policy.Request) bool { return deletes(r) || r.Resource == "events" }

func deletes(r *policy.Request) bool {
	return r.Verb == "delete" || r.Verb == "deletecollection" || r.Subresource == "eviction"
}

// describe says what a request asks.
func describe(r *policy.Request) string {
	target := cmp.Or(r.Path, strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/"))
	words := strings.NewReplacer("*/*", "anything", "* ", "requests for ").Replace(r.Verb + " " + target)
	if r.Level == heartbeats {
		words = "heartbeats: " + words
	}
	if r.Storm {
		words += ", in a storm"
	}
	if r.Source.IsValid() {
		words += ", from " + r.Source.String()
	}
	return words
}
