package controlplane

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"seawall.dev/seawall/test/pki"
)

// An Identity is what a client presents. The zero value is anonymous.
type Identity struct {
	Cert  *pki.KeyPair
	Token string
	// Source is an optional 127.x.y.z address to connect from. Linux has them
	// all; macOS needs an alias on lo0 for each. Kubeconfigs cannot express it,
	// and client-go's SPDY and WebSocket dialers ignore it.
	Source netip.Addr
}

// From returns the same credential, connecting from source.
func (id Identity) From(source netip.Addr) Identity {
	id.Source = source
	return id
}

// SourceAddress returns a distinct loopback address for each n from 0 to 65,535.
func SourceAddress(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{127, 1, byte(n >> 8), byte(n)})
}

// An Endpoint is a server of the Kubernetes API: an apiserver or a seawall.
type Endpoint struct {
	URL   string
	CAPEM []byte
}

// Address returns the host and port, by which seawall's metrics name an upstream.
func (e Endpoint) Address() string { return strings.TrimPrefix(e.URL, "https://") }

// Config returns a configuration with no client-side rate limit. Every client
// made from it has a connection of its own.
func (e Endpoint) Config(id Identity) *rest.Config {
	dialer := &net.Dialer{}
	if id.Source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(id.Source, 0))
	}
	config := &rest.Config{
		Host:            e.URL,
		BearerToken:     id.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: e.CAPEM},
		QPS:             -1,
		Dial:            dialer.DialContext,
		// client-go shares no transport that has a proxy function.
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	if id.Cert != nil {
		config.CertData, config.KeyData = id.Cert.CertPEM, id.Cert.KeyPEM
	}
	return config
}

// Clientset returns a typed client with a connection of its own.
func (e Endpoint) Clientset(id Identity) (*kubernetes.Clientset, error) {
	return kubernetes.NewForConfig(e.Config(id))
}

// HTTPClient returns a client that authenticates as id and, unlike a
// Clientset, never retries a 429.
func (e Endpoint) HTTPClient(id Identity) (*http.Client, error) {
	return rest.HTTPClientFor(e.Config(id))
}

// WriteKubeconfig writes a self-contained kubeconfig for id at this endpoint.
func (e Endpoint) WriteKubeconfig(path string, id Identity) error {
	user := &clientcmdapi.AuthInfo{Token: id.Token}
	if id.Cert != nil {
		user.ClientCertificateData, user.ClientKeyData = id.Cert.CertPEM, id.Cert.KeyPEM
	}
	return writeKubeconfig(path, &clientcmdapi.Cluster{Server: e.URL, CertificateAuthorityData: e.CAPEM}, user)
}

func writeKubeconfig(path string, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) error {
	const name = "local"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return pki.ReplaceFile(path, content)
}
