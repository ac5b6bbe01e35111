package forward

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

type fakeUpstreams func(*http.Request, upstream.Route) (*http.Response, error)

func (f fakeUpstreams) Forward(r *http.Request, route upstream.Route) (*http.Response, error) {
	return f(r, route)
}

type fakeHeaders struct{ err error }

func (fakeHeaders) Strip(http.Header)                             {}
func (h fakeHeaders) Assert(http.Header, *user.DefaultInfo) error { return h.err }

func TestOnlyRequestsThatAreSafeToRepeatAreToldToRetry(t *testing.T) {
	refused, lost := upstream.ErrNoneReady, io.ErrUnexpectedEOF
	for _, tt := range []struct {
		line  string
		err   error
		code  int
		retry bool
	}{
		{"GET /api/v1/pods", lost, 503, true},
		{"GET /api/v1/pods?watch=1", lost, 429, true},
		{"POST /apis/authentication.k8s.io/v1/tokenreviews", lost, 503, true},
		{"POST /api/v1/namespaces", refused, 503, true},
		{"POST /api/v1/namespaces", upstream.ErrRamping, 429, true},
		{"POST /api/v1/namespaces", lost, 502, false},
		{"DELETE /api/v1/nodes/n", lost, 502, false},
		{"GET /api/v1/namespaces/a/pods/b/exec", lost, 502, false},
	} {
		f := New(fakeUpstreams(func(*http.Request, upstream.Route) (*http.Response, error) { return nil, tt.err }), fakeHeaders{}, stagetest.Log)
		got := stagetest.Serve(f.Serve, stagetest.Priced(stagetest.User("u"), tt.line, 0))
		if retry := got.Header().Get("Retry-After") != ""; got.Code != tt.code || retry != tt.retry {
			t.Errorf("%s after %v: %d, retry %v; want %d, %v", tt.line, tt.err, got.Code, retry, tt.code, tt.retry)
		}
	}
}

func TestFrontProxyCertificateGoesOnlyWithAnAssertedUser(t *testing.T) {
	for _, tt := range []struct {
		name    string
		caller  *exchange.Caller
		headers fakeHeaders
		want    *upstream.Route
	}{
		{"certificate", stagetest.User("u"), fakeHeaders{}, &upstream.Route{Group: exchange.DefaultGroup, FrontProxy: true}},
		{"certificate that cannot be asserted", stagetest.User("u"), fakeHeaders{errors.New("no")}, nil},
		{"token", stagetest.Pod("a", "b", "c"), fakeHeaders{}, &upstream.Route{Group: exchange.DefaultGroup}},
		{"anonymous", new(exchange.Caller), fakeHeaders{}, &upstream.Route{Group: exchange.DefaultGroup, Class: upstream.Strangers}},
	} {
		var got *upstream.Route
		f := New(fakeUpstreams(func(r *http.Request, route upstream.Route) (*http.Response, error) {
			if got = &route; route.FrontProxy == (r.Header.Get("Authorization") != "") {
				t.Errorf("%s: Authorization = %q", tt.name, r.Header.Get("Authorization"))
			}
			return nil, io.EOF
		}), tt.headers, stagetest.Log)
		req := stagetest.Request(tt.caller, "GET /api")
		req.Header = http.Header{"Authorization": {"anything"}, "Connection": {"Authorization"}}
		stagetest.Serve(f.Serve, req)
		if (got == nil) != (tt.want == nil) || got != nil && (got.FrontProxy != tt.want.FrontProxy || got.Class != tt.want.Class || got.Group != tt.want.Group) {
			t.Errorf("%s: route %+v, want %+v", tt.name, got, tt.want)
		}
	}
}

// Requests to upgrade take another way through the package, which must agree.
func TestHeadersPassButForThoseOfTheConnection(t *testing.T) {
	for _, upgrade := range []http.Header{nil, {"Upgrade": {"h2c"}}} {
		var sent *http.Request
		f := New(fakeUpstreams(func(r *http.Request, _ upstream.Route) (*http.Response, error) {
			sent = r
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Trailer: http.Header{"Sum": {"1"}}, Header: http.Header{
				"Warning": {"a", "b"}, "Connection": {"close, x-hop"}, "X-Hop": {"1"}, "Keep-Alive": {"1"},
			}}, nil
		}), fakeHeaders{}, stagetest.Log)
		req := stagetest.Request(stagetest.Pod("a", "b", "c"), "GET /api/v1/nodes/a%2Fb?x=1;y=%zz")
		req.Header = http.Header{
			"Connection": {"Impersonate-User"}, "Impersonate-User": {"u"}, "Proxy-Authorization": {"x"}, "Te": {"gzip, trailers"},
			"X-Forwarded-For": {"10.0.0.1"}, "X-Real-Ip": {"10.0.0.1"}, "Forwarded": {"for=a"}, "Idempotency-Key": {"k"},
		}
		maps.Copy(req.Header, upgrade)
		got := stagetest.Serve(f.Serve, req).Result()
		got.Body.Close()

		want := http.Header{
			"Impersonate-User": {"u"}, "Te": {"trailers"}, "X-Forwarded-For": {req.Source.Addr().String()},
			"Forwarded": {"for=a"}, "idempotency-key": {"k"}, "User-Agent": {""},
		}
		if !maps.EqualFunc(sent.Header, want, slices.Equal) || sent.URL.RequestURI() != req.RequestURI {
			t.Errorf("with %v, the upstream got %s with %v", upgrade, sent.URL, sent.Header)
		}
		if req.Header.Get("X-Forwarded-For") != "10.0.0.1" || sent.URL == req.URL {
			t.Errorf("with %v, the client's own request was changed", upgrade)
		}
		if !maps.EqualFunc(got.Header, http.Header{"Warning": {"a", "b"}}, slices.Equal) || got.Trailer.Get("Sum") != "1" {
			t.Errorf("with %v, the client got %v and then %v", upgrade, got.Header, got.Trailer)
		}
	}
}

func TestSwitchOfProtocolsThatNobodyAskedForIsNotPassedOn(t *testing.T) {
	f := New(fakeUpstreams(func(*http.Request, upstream.Route) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: http.NoBody}, nil
	}), fakeHeaders{}, stagetest.Log)
	if got := stagetest.Serve(f.Serve, stagetest.Request(stagetest.User("u"), "GET /api")); got.Code != http.StatusServiceUnavailable {
		t.Errorf("the client got %d", got.Code)
	}
}
