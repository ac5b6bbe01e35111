package controlplane

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"seawall.dev/seawall/test/pki"
)

// A ReplicaEtcd is the etcd of seawall's replicas. It is not the apiservers', so it
// can fail while they serve. It demands a client certificate, and keeps its
// address and data across restarts.
type ReplicaEtcd struct {
	// SeawallFlags make a seawall one of its replicas.
	SeawallFlags []string

	process *process
	healthy func(context.Context) error
}

// StartReplicaEtcd returns a healthy one, which the caller must Kill.
func (cp *ControlPlane) StartReplicaEtcd(ctx context.Context) (*ReplicaEtcd, error) {
	dir, dirErr := os.MkdirTemp(cp.Dir, "replica-etcd-")
	ca, caErr := pki.NewCA("replica-etcd-ca")
	address, addressErr := FreeAddress()
	peer, peerErr := FreeAddress()
	if err := errors.Join(dirErr, caErr, addressErr, peerErr); err != nil {
		return nil, err
	}
	serving, servingErr := ca.IssueServing("etcd")
	client, clientErr := ca.IssueClient(pki.Subject{User: SeawallUser})
	if err := errors.Join(servingErr, clientErr); err != nil {
		return nil, err
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	endpoint, peerURL := Endpoint{URL: "https://" + address, CAPEM: ca.CertPEM}, "http://"+peer
	checker, checkerErr := endpoint.HTTPClient(Identity{Cert: client})
	if err := errors.Join(
		checkerErr,
		pki.ReplaceFile(in("ca.crt"), ca.CertPEM),
		serving.Write(in("serving.crt"), in("serving.key")),
		client.Write(in("client.crt"), in("client.key")),
	); err != nil {
		return nil, err
	}
	e := &ReplicaEtcd{
		SeawallFlags: []string{
			"--etcd-servers=" + endpoint.URL,
			"--etcd-cafile=" + in("ca.crt"),
			"--etcd-certfile=" + in("client.crt"),
			"--etcd-keyfile=" + in("client.key"),
		},
		healthy: answersOK(checker, endpoint.URL+"/health"),
		process: &process{
			name:    "the replicas' etcd",
			program: cp.Tools.Etcd,
			logFile: in("etcd.log"),
			// It does fsync, or a kill could lose what it acknowledged.
			args: []string{
				"--data-dir=" + in("data"),
				"--listen-client-urls=" + endpoint.URL,
				"--advertise-client-urls=" + endpoint.URL,
				"--listen-peer-urls=" + peerURL,
				"--initial-advertise-peer-urls=" + peerURL,
				"--initial-cluster=default=" + peerURL,
				"--cert-file=" + in("serving.crt"),
				"--key-file=" + in("serving.key"),
				"--trusted-ca-file=" + in("ca.crt"),
				"--client-cert-auth",
				"--log-level=warn",
			},
		},
	}
	return e, e.Start(ctx)
}

// Start runs a killed etcd again and waits for its /health.
func (e *ReplicaEtcd) Start(ctx context.Context) error { return e.process.start(ctx, e.healthy) }

// Kill ends etcd at once, as a crash would.
func (e *ReplicaEtcd) Kill() { e.process.kill() }

// Freeze suspends etcd: connections stay open, but nothing is answered until Thaw.
func (e *ReplicaEtcd) Freeze() error { return e.process.signal(syscall.SIGSTOP) }

// Thaw resumes a frozen etcd.
func (e *ReplicaEtcd) Thaw() error { return e.process.signal(syscall.SIGCONT) }
