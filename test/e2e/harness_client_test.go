package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/test/controlplane"
)

type protocol string

const (
	http1 protocol = "HTTP/1.1"
	http2 protocol = "HTTP/2.0"
)

var protocols = map[string]protocol{"HTTP1": http1, "HTTP2": http2}

// A client sends requests exactly as given. Unlike client-go it never retries a
// refusal, follows a redirect or decompresses.
type client struct {
	url       string
	token     string
	protocol  protocol
	transport *http.Transport
	dials     atomic.Int64
}

func connect(t *testing.T, to controlplane.Endpoint, id controlplane.Identity) *client {
	return connectOver(t, http2, to, id)
}

func connectOver(t *testing.T, p protocol, to controlplane.Endpoint, id controlplane.Identity) *client {
	c := &client{url: to.URL, token: id.Token, protocol: p}
	var dialer net.Dialer
	if id.Source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(id.Source, 0))
	}
	c.transport = &http.Transport{
		TLSClientConfig:    tlsConfig(to, id),
		DisableCompression: true,
		Protocols:          new(http.Protocols),
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			c.dials.Add(1)
			return dialer.DialContext(ctx, network, address)
		},
	}
	c.transport.Protocols.SetHTTP1(p == http1)
	c.transport.Protocols.SetHTTP2(p == http2)
	t.Cleanup(c.transport.CloseIdleConnections)
	return c
}

func tlsConfig(to controlplane.Endpoint, id controlplane.Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(to.CAPEM)
	if id.Cert != nil {
		// Certificates would withhold one whose CA the server does not name.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(id.Cert.TLS()), nil }
	}
	return config
}

type request struct {
	method, path string
	header       http.Header
	body         []byte
	chunked      bool // hides the body's length
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

func post(path, mediaType string, body []byte) request {
	return request{method: http.MethodPost, path: path, body: body}.with("Content-Type", mediaType).with("Accept", mediaType)
}

// with returns a copy that has one more header value, under that very spelling.
func (r request) with(name, value string) request {
	header := http.Header{}
	maps.Copy(header, r.header.Clone())
	header[name] = append(header[name], value)
	r.header = header
	return r
}

func (r request) withAll(header map[string]string) request {
	for name, value := range header {
		r = r.with(name, value)
	}
	return r
}

func (c *client) open(ctx context.Context, r request) (*http.Response, error) {
	out, err := http.NewRequestWithContext(ctx, r.method, c.url+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if r.chunked {
		out.ContentLength = -1
	}
	maps.Copy(out.Header, r.header)
	if c.token != "" {
		out.Header.Set("Authorization", "Bearer "+c.token)
	}
	in, err := c.transport.RoundTrip(out)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.method, out.URL, err)
	}
	if protocol(in.Proto) != c.protocol {
		in.Body.Close()
		return nil, fmt.Errorf("%s answered in %s, want %s", c.url, in.Proto, c.protocol)
	}
	return in, nil
}

// try is do for goroutines, which may not end the test.
func (c *client) try(ctx context.Context, r request) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	in, err := c.open(ctx, r)
	if err != nil {
		return response{}, err
	}
	defer in.Body.Close()
	body, err := io.ReadAll(in.Body)
	return response{code: in.StatusCode, header: in.Header, body: body}, err
}

func (c *client) do(t *testing.T, r request) response {
	t.Helper()
	got, err := c.try(t.Context(), r)
	check(t, err)
	return got
}

// expect ends the test unless the answer has that code.
func (c *client) expect(t *testing.T, code int, r request) response {
	t.Helper()
	got := c.do(t, r)
	if err := got.is(code); err != nil {
		t.Fatalf("%s %s%s: %v", r.method, c.url, r.path, err)
	}
	return got
}

// waitFor repeats r until the answer has that code.
func (c *client) waitFor(t *testing.T, code int, r request) {
	t.Helper()
	eventually(t, func() error { return c.do(t, r).is(code) })
}

type response struct {
	code   int
	header http.Header
	body   []byte
}

func (r response) String() string { return fmt.Sprintf("%d %.600q", r.code, r.body) }

func (r response) is(code int) error {
	if r.code != code {
		return fmt.Errorf("got %s, want %d", r, code)
	}
	return nil
}

// isRefusal checks for a Status that client-go can read, and that a 429 says how
// long to wait.
func (r response) isRefusal(code int) error {
	var status metav1.Status
	if err := cmp.Or(r.is(code), json.Unmarshal(r.body, &status)); err != nil {
		return err
	}
	if status.Kind != "Status" || status.Status != metav1.StatusFailure || int(status.Code) != code || status.Message == "" {
		return fmt.Errorf("got %s, want a failure Status with a message", r)
	}
	if seconds, _ := strconv.Atoi(r.header.Get("Retry-After")); code == http.StatusTooManyRequests && seconds < 1 {
		return fmt.Errorf("a 429 has Retry-After %q, want whole seconds", r.header.Get("Retry-After"))
	}
	return nil
}

// decode reads JSON or protobuf.
func decode[T runtime.Object](t *testing.T, r response) T {
	t.Helper()
	object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), r.body)
	typed, ok := object.(T)
	if !ok {
		t.Fatalf("decode %s as %T: got %T, %v", r, typed, object, err)
	}
	return typed
}

// An openWatch is a watch in JSON whose headers have arrived.
type openWatch struct{ lines *bufio.Reader }

type watchEvent struct {
	Type   string
	Object metav1.PartialObjectMetadata
}

func (c *client) watch(t *testing.T, path string) openWatch {
	t.Helper()
	in, err := c.open(patientContext(t), get(path))
	check(t, err)
	t.Cleanup(func() { in.Body.Close() })
	if in.StatusCode != http.StatusOK {
		t.Fatalf("watch %s%s: %s", c.url, path, in.Status)
	}
	return openWatch{bufio.NewReader(in.Body)}
}

// next returns io.EOF only after a clean end.
func (w openWatch) next() (event watchEvent, _ error) {
	line, err := w.lines.ReadBytes('\n')
	if err != nil && len(line) == 0 {
		return event, err
	}
	return event, json.Unmarshal(line, &event)
}

func (w openWatch) expectAdded(t *testing.T, name string) {
	t.Helper()
	event, err := w.next()
	if err != nil || event.Type != "ADDED" || event.Object.Name != name {
		t.Fatalf("watch gave %s %q, %v; want ADDED %q", event.Type, event.Object.Name, err, name)
	}
}
