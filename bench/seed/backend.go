package seed

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
)

// A Backend is a server on loopback that the apiserver calls.
type Backend struct{ server *httptest.Server }

func (c *Cluster) startBackend(handler http.Handler, dnsNames ...string) (*Backend, error) {
	cert, err := c.cp.ServingCA.IssueServing("backend", dnsNames...)
	if err != nil {
		return nil, err
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert.TLS()}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // the apiserver drops handshakes that it no longer needs
	server.StartTLS()
	backend := &Backend{server}
	c.backends = append(c.backends, backend)
	return backend, nil
}

// Close stops the webhooks and aggregated APIs that were seeded.
func (c *Cluster) Close() {
	for _, backend := range c.backends {
		backend.Close()
	}
}

func (b *Backend) address() *net.TCPAddr { return b.server.Listener.Addr().(*net.TCPAddr) }

// Close does not wait for open requests.
func (b *Backend) Close() { b.server.Config.Close() }
