package e2e

import (
	"os"
	"slices"
	"testing"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// A replicaSet is seawalls that share an etcd of their own and an admin CA.
type replicaSet struct {
	etcd    *controlplane.ReplicaEtcd
	adminCA *pki.CA
	members []replica
}

type replica struct {
	networkAPI
	// operator starts from this replica, and can reach the others.
	operator cli
}

func newReplicaSet(t *testing.T) *replicaSet {
	t.Helper()
	etcd, err := shared.StartReplicaEtcd(t.Context())
	check(t, err)
	t.Cleanup(etcd.Kill)
	return &replicaSet{etcd: etcd, adminCA: newCA(t)}
}

// startReplicas returns three that hear each other.
func startReplicas(t *testing.T) *replicaSet {
	t.Helper()
	set := newReplicaSet(t)
	for range 3 {
		set.add(t)
	}
	set.waitUntilWhole(t)
	return set
}

func (set *replicaSet) add(t *testing.T, flags ...string) replica {
	t.Helper()
	r := set.prepare(t, flags...)
	start(t, r.Seawall)
	return r
}

// addWithData starts a replica on the data directory of a stopped seawall.
func (set *replicaSet) addWithData(t *testing.T, dir string) {
	t.Helper()
	r := set.prepare(t)
	check(t, os.Rename(dir, r.Files.DataDir))
	start(t, r.Seawall)
}

func (set *replicaSet) prepare(t *testing.T, flags ...string) replica {
	t.Helper()
	address, err := controlplane.FreeAddress()
	check(t, err)
	own := []string{"--grpc-listen=" + address, "--admin-ca-file=" + tempFile(t, set.adminCA.CertPEM)}
	s := newSeawall(t, shared, controlplane.SeawallOptions{Flags: slices.Concat(set.etcd.SeawallFlags, own, flags)})
	api := networkAPI{Seawall: s, address: address, adminCA: set.adminCA}
	r := replica{networkAPI: api, operator: api.cli(t, api.newAdmin(t))}
	set.members = append(set.members, r)
	return r
}

func (set *replicaSet) waitUntilWhole(t *testing.T) {
	t.Helper()
	for _, r := range set.members {
		waitForMetric(t, r.Seawall, "seawall_replicas_etcd_connected", nil, 1)
		waitForMetric(t, r.Seawall, "seawall_replicas_peers", nil, len(set.members)-1)
		waitForMetric(t, r.Seawall, "seawall_replicas_unsynced_records", nil, 0)
	}
}

func (set *replicaSet) waitUntilCutOff(t *testing.T) {
	t.Helper()
	for _, r := range set.members {
		waitForMetric(t, r.Seawall, "seawall_replicas_etcd_connected", nil, 0)
	}
}

// everywhere waits until holds succeeds for each replica.
func (set *replicaSet) everywhere(t *testing.T, holds func(replica) error) {
	t.Helper()
	for _, r := range set.members {
		eventually(t, func() error { return holds(r) })
	}
}

// discover sends one request as id.
func (r replica) discover(t *testing.T, id controlplane.Identity) response {
	t.Helper()
	return connect(t, r.Endpoint, id).do(t, discovery)
}
