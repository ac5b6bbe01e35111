package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"seawall.dev/seawall/test/pki"
)

// A Peer is another proxy, to compare seawall with. It speaks TLS and HTTP/2 on
// both sides, and passes tokens on.
type Peer struct {
	Endpoint
	*Program
}

const haproxyConfig = `global
  maxconn 8000
defaults
  mode http
  http-reuse always
  timeout connect 5s
  timeout client 1h
  timeout server 1h
listen api
  bind %s ssl crt '%s' alpn h2
  server upstream %s ssl alpn h2 verify required ca-file '%s'
`

// HAProxyBinary returns the one that "make bench" installs.
func HAProxyBinary() (string, error) {
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	program := filepath.Join(root, toolsDir, "haproxy")
	return program, requireProgram(program, fmt.Sprintf(`run "make .tools/haproxy" in %s`, root))
}

// StartHAProxy runs haproxy before upstream.
func (cp *ControlPlane) StartHAProxy(ctx context.Context, upstream Endpoint) (*Peer, error) {
	program, err := HAProxyBinary()
	if err != nil {
		return nil, err
	}
	return cp.startPeer(ctx, program, func(address, keyPair, ca string) ([]string, error) {
		file := keyPair + ".cfg"
		return []string{"-db", "-f", file}, os.WriteFile(file, fmt.Appendf(nil, haproxyConfig, address, keyPair, upstream.Address(), ca), 0o600)
	})
}

// StartReverseProxy runs a default httputil.ReverseProxy before upstream.
func (cp *ControlPlane) StartReverseProxy(ctx context.Context, upstream Endpoint) (*Peer, error) {
	program, err := BuildOnce(ctx, "bench/cmd/reverse-proxy")
	if err != nil {
		return nil, err
	}
	return cp.startPeer(ctx, program, func(address, keyPair, ca string) ([]string, error) {
		return []string{"-listen", address, "-key-pair", keyPair, "-upstream", upstream.Address(), "-ca", ca}, nil
	})
}

func (cp *ControlPlane) startPeer(ctx context.Context, program string, configure func(address, keyPair, ca string) ([]string, error)) (*Peer, error) {
	name := filepath.Base(program)
	dir, dirErr := os.MkdirTemp(cp.Dir, name)
	address, addressErr := FreeAddress()
	serving, servingErr := cp.ServingCA.IssueServing(name)
	if err := errors.Join(dirErr, addressErr, servingErr); err != nil {
		return nil, err
	}
	keyPair, ca := filepath.Join(dir, "serving.pem"), filepath.Join(dir, "ca.crt")
	args, configErr := configure(address, keyPair, ca)
	peer := &Peer{Endpoint: Endpoint{URL: "https://" + address, CAPEM: cp.ServingCA.CertPEM}}
	client, clientErr := peer.HTTPClient(Identity{})
	if err := errors.Join(configErr, clientErr,
		pki.ReplaceFile(keyPair, slices.Concat(serving.CertPEM, serving.KeyPEM)), pki.ReplaceFile(ca, cp.ServingCA.CertPEM)); err != nil {
		return nil, err
	}
	defer utilnet.CloseIdleConnectionsFor(client.Transport)
	var err error
	peer.Program, err = cp.StartProgram(ctx, filepath.Base(dir), append([]string{program}, args...), answersOK(client, peer.URL+"/version"))
	return peer, err
}
