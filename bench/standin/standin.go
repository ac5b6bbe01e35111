// Package standin is an upstream that answers a few requests from memory, at rates
// and in numbers that an apiserver on the same machine cannot. Seawall's own
// requests go on to a real apiserver, so all its checks stay on.
package standin

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// What it answers, and with how many bytes.
const (
	ObjectPath     = "/api/v1/namespaces/stand-in/configmaps/settings"
	CollectionPath = "/api/v1/namespaces/stand-in/configmaps"
	// LeasePath takes a PUT once a node's name is added.
	LeasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"
	// WatchPath is never sent an event.
	WatchPath = "/api/v1/namespaces/stand-in/secrets?watch=true&resourceVersion=4711&allowWatchBookmarks=true&timeoutSeconds=540&fieldSelector=metadata.name%3Dcredentials"

	ObjectBytes     = 1000
	CollectionBytes = 5_000_000
	LeaseBytes      = 500
)

// A Server is a running stand-in.
type Server struct {
	controlplane.Endpoint
	http  *http.Server
	feeds *feeds
}

// Start serves on loopback until Stop.
func Start(cp *controlplane.ControlPlane) (*Server, error) {
	serving, servingErr := cp.ServingCA.IssueServing("stand-in")
	rest, restErr := toAPIServer(cp)
	if err := errors.Join(servingErr, restErr); err != nil {
		return nil, err
	}
	mux, fed := http.NewServeMux(), new(feeds)
	mux.Handle("GET "+feedsPath, overHTTP2(fed.serve))
	mux.Handle("GET "+ObjectPath, overHTTP2(answer(ObjectBytes)))
	mux.Handle("GET "+CollectionPath, answer(CollectionBytes))
	mux.Handle("PUT "+LeasePath+"{node}", overHTTP2(answer(LeaseBytes)))
	mux.Handle("GET /api/v1/namespaces/stand-in/secrets", overHTTP2(idle))
	mux.Handle("GET /version", answer(0))
	mux.Handle("/", rest)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	trusted := cp.ClientCA.Pool()
	trusted.AppendCertsFromPEM(cp.FrontProxyCA.CertPEM)
	s := &Server{
		Endpoint: controlplane.Endpoint{URL: "https://" + listener.Addr().String(), CAPEM: cp.ServingCA.CertPEM},
		feeds:    fed,
		http: &http.Server{
			Handler:   mux,
			TLSConfig: &tls.Config{Certificates: []tls.Certificate{serving.TLS()}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: trusted},
			HTTP2:     &http.HTTP2Config{MaxConcurrentStreams: 100}, // the apiserver's own
			ErrorLog:  silent,
		},
	}
	go func() { _ = s.http.ServeTLS(listener, "", "") }() // it ends with Stop
	return s, nil
}

// Stop closes every connection.
func (s *Server) Stop() { s.http.Close() }

// Proxies are killed with their connections open, which is no news.
var silent = log.New(io.Discard, "", 0)

func toAPIServer(cp *controlplane.ControlPlane) (http.HandlerFunc, error) {
	seawall, err := cp.User(pki.Subject{User: controlplane.SeawallUser})
	if err != nil {
		return nil, err
	}
	client, err := cp.Direct().HTTPClient(seawall)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: cp.Direct().Address()})
	proxy.Transport, proxy.ErrorLog = client.Transport, silent
	return func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) == 0 || r.TLS.PeerCertificates[0].Subject.CommonName != controlplane.SeawallUser {
			http.Error(w, "only seawall's own requests reach the apiserver", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}, nil
}

func overHTTP2(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			http.Error(w, "every proxy is to be measured with HTTP/2", http.StatusHTTPVersionNotSupported)
			return
		}
		next(w, r)
	}
}

// setHeaders sets those that the apiserver sends with every answer.
func setHeaders(header http.Header) {
	header.Set("Audit-Id", strconv.FormatUint(rand.Uint64(), 16)+"-"+strconv.FormatUint(rand.Uint64(), 16))
	header.Set("Cache-Control", "no-cache, private")
	header.Set("Content-Type", "application/json")
	header.Set("X-Kubernetes-Pf-Flowschema-Uid", "5b2d6c1e-8f3a-4c57-9e41-0a7d3f6b2c98")
	header.Set("X-Kubernetes-Pf-Prioritylevel-Uid", "c7e19a40-3d62-4b8f-a5c3-91f2e8d07b64")
}

func answer(size int) http.HandlerFunc {
	body := make([]byte, size)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		setHeaders(w.Header())
		_, _ = w.Write(body) // as the apiserver's, a large one has no Content-Length
	}
}

func idle(w http.ResponseWriter, r *http.Request) {
	setHeaders(w.Header())
	if http.NewResponseController(w).Flush() == nil {
		<-r.Context().Done()
	}
}
