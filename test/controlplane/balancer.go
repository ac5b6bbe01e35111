package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// It checks /readyz on the serving port, as most clusters' balancers do.
const balancerConfig = `global
  maxconn 4000
defaults
  mode tcp
  timeout connect 5s
  timeout client 1h
  timeout server 1h
  timeout check 5s
  retries 3
  option redispatch 1
  log stdout format short daemon notice
listen api
  bind %s
  bind '%s'
  balance roundrobin
  option httpchk GET /readyz
  default-server check check-ssl verify none inter 1s fall 2 rise 2
`

// A Balancer passes TCP connections to its backends in turn.
type Balancer struct {
	Endpoint
	// Socket is a Unix socket that leads to the same backends.
	Socket string
}

// StartBalancer runs haproxy before apiservers or seawalls.
func (cp *ControlPlane) StartBalancer(ctx context.Context, backends ...Endpoint) (*Balancer, error) {
	program, programErr := HAProxyBinary()
	dir, dirErr := os.MkdirTemp(cp.Dir, "balancer-")
	address, addressErr := FreeAddress()
	if err := errors.Join(programErr, dirErr, addressErr); err != nil {
		return nil, err
	}
	b := &Balancer{Endpoint{URL: "https://" + address, CAPEM: cp.ServingCA.CertPEM}, filepath.Join(dir, "socket")}
	config, file := fmt.Appendf(nil, balancerConfig, address, b.Socket), filepath.Join(dir, "haproxy.cfg")
	for i, backend := range backends {
		config = fmt.Appendf(config, "  server backend-%d %s\n", i, backend.Address())
	}
	client, err := b.HTTPClient(Identity{})
	if err := errors.Join(err, os.WriteFile(file, config, 0o600)); err != nil {
		return nil, err
	}
	defer utilnet.CloseIdleConnectionsFor(client.Transport)
	_, err = cp.StartProgram(ctx, filepath.Base(dir), []string{program, "-db", "-f", file}, answersOK(client, b.URL+"/version"))
	return b, err
}
