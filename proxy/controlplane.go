package proxy

// defaultControlPlaneUsers names each identity, because kube-system is also
// where telemetry agents get installed. An end-to-end test checks that it has
// everyone whom the apiserver's bootstrap RBAC names.
func defaultControlPlaneUsers() []string {
	users := []string{
		"system:apiserver", "system:kube-controller-manager", "system:kube-scheduler",
		"system:cloud-controller-manager", "system:kube-proxy",
		"kube-apiserver-kubelet-client", // kubelets review it for every exec and log
	}
	for _, account := range []string{
		"attachdetach-controller", "bootstrap-signer", "certificate-controller", "cloud-controller-manager",
		"cloud-node-controller", "cloud-provider", "clusterrole-aggregation-controller", "coredns", "cronjob-controller",
		"daemon-set-controller", "deployment-controller", "device-taint-eviction-controller", "disruption-controller",
		"endpoint-controller", "endpointslice-controller", "endpointslicemirroring-controller", "ephemeral-volume-controller",
		"expand-controller", "generic-garbage-collector", "horizontal-pod-autoscaler", "job-controller",
		"kube-apiserver-serving-clustertrustbundle-publisher", "kube-controller-manager", "kube-dns", "kube-proxy",
		"kube-scheduler", "leader-election-controller", "legacy-service-account-token-cleaner", "namespace-controller",
		"node-controller", "persistent-volume-binder", "pod-garbage-collector", "podcertificaterequestcleaner",
		"podgroup-protection-controller", "pv-protection-controller", "pvc-protection-controller", "replicaset-controller",
		"replication-controller", "resourcepoolstatusrequest-controller",
		"resource-claim-controller", "resourcequota-controller", "root-ca-cert-publisher", "route-controller",
		"selinux-warning-controller", "service-account-controller", "service-cidrs-controller", "service-controller",
		"statefulset-controller", "storage-version-garbage-collector", "storage-version-migrator-controller", "token-cleaner",
		"ttl-after-finished-controller", "ttl-controller", "validatingadmissionpolicy-status-controller",
		"volumeattributesclass-protection-controller",
	} {
		users = append(users, "system:serviceaccount:kube-system:"+account)
	}
	return users
}
