// Package controlplane runs a real etcd, real kube-apiservers and the real
// seawall binary on loopback, for end-to-end tests and benchmarks.
//
//	cp, err := controlplane.Start(ctx, controlplane.Options{})
//	defer cp.Stop()
//	seawall, err := cp.StartSeawall(ctx, controlplane.SeawallOptions{})
//	alice, err := cp.User(pki.Subject{User: "alice"})
//	direct := cp.Direct().Config(alice)
//	proxied := seawall.Config(alice)
//
// An [Identity] is a credential and an [Endpoint] is a server; any pair of them
// gives a rest.Config or a kubeconfig, so one request can be sent both ways.
//
// No controller manager, scheduler or kubelet runs. Pods stay Pending, deleted
// namespaces stay Terminating, and aggregated roles such as view, edit and
// admin stay empty.
//
// "make tools" installs the programs. Each one logs to a file under
// [ControlPlane.Dir], and on Linux dies with the process that started it.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"seawall.dev/seawall/test/pki"
)

// Options shape a control plane. The zero value is one apiserver with the Node
// and RBAC authorizers.
type Options struct {
	// Dir must be empty or absent, and outlives Stop. The default is a
	// temporary directory that Stop removes.
	Dir string
	// Assets is a directory with kube-apiserver and kubectl. The default is that of FindTools.
	Assets string
	// APIServers is how many apiservers share the etcd. The default is one.
	APIServers int
	// APIServerFlags have the form --name=value. Each replaces the default
	// flag of that name.
	APIServerFlags []string
	// APIServerEnv has the form NAME=value, and adds to the apiservers' environment.
	APIServerEnv []string
	// AuthorizationConfigFile names an AuthorizationConfiguration to use
	// instead of Node,RBAC.
	AuthorizationConfigFile string
	// StaticTokens go into the apiservers' token file.
	StaticTokens []StaticToken
	// Audit has each apiserver log the metadata of every request to its AuditLog.
	Audit bool
	// AuditRule, in YAML on one line, narrows Audit to the requests that it matches.
	AuditRule string
	// RelayEtcd has the apiservers reach etcd through ControlPlane.EtcdRelay.
	RelayEtcd bool
	// MutatingAdmissionPolicy turns that API on, in the releases that have it as a beta.
	MutatingAdmissionPolicy bool
	// EtcdQuota is in bytes. Zero leaves the default.
	EtcdQuota int64
}

// A ControlPlane is a running etcd with its apiservers. Its methods may be
// called concurrently.
type ControlPlane struct {
	Dir        string
	Tools      Tools
	APIServers []*APIServer
	EtcdRelay  *EtcdRelay // nil without Options.RelayEtcd

	// ServingCA signs the serving certificates of the apiservers and of
	// seawall, ClientCA those of users, and FrontProxyCA those of proxies.
	ServingCA, ClientCA, FrontProxyCA *pki.CA

	// Admin is in system:masters. Client is Admin's, at the first apiserver.
	Admin  Identity
	Client kubernetes.Interface

	temporary bool
	etcd      *process
	etcdURL   string

	mu       sync.Mutex
	seawalls []*Seawall
	programs []*Program
}

// Start returns a control plane that is ready for requests. ctx bounds only
// the start; the servers run until Stop.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	tools, err := findTools(opts.Assets)
	if err != nil {
		return nil, err
	}
	cp := &ControlPlane{Tools: tools, temporary: opts.Dir == ""}
	if cp.Dir, err = emptyDir(opts.Dir); err != nil {
		return nil, err
	}
	if err := cp.start(ctx, opts); err != nil {
		return nil, errors.Join(err, cp.Stop())
	}
	return cp, nil
}

func (cp *ControlPlane) start(ctx context.Context, opts Options) error {
	if err := cp.writeCredentials(opts.StaticTokens); err != nil {
		return err
	}
	if err := cp.startEtcd(ctx, opts.EtcdQuota); err != nil {
		return err
	}
	etcdURL := cp.etcdURL
	if opts.RelayEtcd {
		relay, err := startEtcdRelay(cp.etcdURL)
		if err != nil {
			return err
		}
		cp.EtcdRelay, etcdURL = relay, relay.server.URL
	}
	for i := range max(opts.APIServers, 1) {
		server, err := cp.newAPIServer(fmt.Sprintf("apiserver-%d", i), etcdURL, opts)
		if err != nil {
			return err
		}
		cp.APIServers = append(cp.APIServers, server)
		if err := server.Start(ctx); err != nil {
			return err
		}
	}
	cp.Client = cp.APIServers[0].admin
	// /readyz does not wait for the controller that creates these.
	return waitFor(ctx, "the system namespaces", func(ctx context.Context) error {
		for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, corev1.NamespaceNodeLease} {
			if _, err := cp.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Direct returns the endpoint of the first apiserver.
func (cp *ControlPlane) Direct() Endpoint { return cp.APIServers[0].Endpoint }

// Stop ends every server. Its error includes what [Seawall.Stop] reports for
// each seawall that was not yet stopped.
func (cp *ControlPlane) Stop() error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	var errs []error
	for _, seawall := range cp.seawalls {
		errs = append(errs, seawall.Stop())
	}
	for _, program := range cp.programs {
		program.Stop()
	}
	// Nothing they store is needed again, so a graceful end would only be slow.
	for _, server := range cp.APIServers {
		server.Kill()
	}
	if cp.etcd != nil {
		cp.etcd.kill()
	}
	if cp.EtcdRelay != nil {
		cp.EtcdRelay.server.Close()
	}
	if cp.temporary {
		errs = append(errs, os.RemoveAll(cp.Dir))
	}
	return errors.Join(errs...)
}

func (cp *ControlPlane) path(name string) string { return filepath.Join(cp.Dir, name) }

func emptyDir(dir string) (string, error) {
	if dir == "" {
		return os.MkdirTemp("", "seawall-")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	if len(entries) > 0 {
		return "", fmt.Errorf("%s is not empty: stop the control plane that uses it, or remove what an earlier one left", dir)
	}
	return filepath.Abs(dir)
}
