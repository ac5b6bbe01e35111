package forward

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"

	"golang.org/x/net/http/httpguts"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// ReverseProxy logs every client that leaves mid-response.
var silent = log.New(io.Discard, "", 0)

// keptHeaders pass even though ReverseProxy drops them.
var keptHeaders = []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"}

// tunnel takes what may switch protocols, or send and receive at once.
func (f *Forwarder) tunnel(w http.ResponseWriter, req *exchange.Request) {
	// ReverseProxy would drop the headers that Connection names, credentials and
	// impersonation included, where the apiserver keeps them.
	if httpguts.HeaderValuesContainsToken(req.Header["Connection"], "Upgrade") {
		req.Header.Set("Connection", "Upgrade")
	} else {
		req.Header.Del("Connection")
	}
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.RawQuery = p.In.URL.RawQuery // ReverseProxy re-encodes odd queries
			for _, name := range keptHeaders {
				if values, ok := p.In.Header[name]; ok {
					p.Out.Header[name] = values
				}
			}
			complete(p.Out, req)
		},
		Transport: roundTripper(func(out *http.Request) (*http.Response, error) {
			response, err := f.send(req, out)
			if err == nil && response.StatusCode != http.StatusSwitchingProtocols && req.Kind != exchange.Stream {
				return nil, notSwitched{response}
			}
			return response, err
		}),
		ModifyResponse: func(response *http.Response) error {
			req.Responded(response)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if ordinary, ok := errors.AsType[notSwitched](err); ok {
				f.relay(w, req, ordinary.Response)
				return
			}
			f.failed(w, req, err)
		},
		BufferPool: &buffers,
		ErrorLog:   silent,
	}
	proxy.ServeHTTP(w, req.Request)
}

// notSwitched takes an ordinary answer out of ReverseProxy's hands, so that an
// Upgrade header spares no client the guard against stalls.
type notSwitched struct{ *http.Response }

func (notSwitched) Error() string { return "the upstream did not switch protocols" }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
