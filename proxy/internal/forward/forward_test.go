package forward

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
	"seawall.dev/seawall/proxy/internal/upstream"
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
		{"anonymous", new(exchange.Caller), fakeHeaders{}, &upstream.Route{Group: exchange.DefaultGroup, Lane: upstream.Strangers}},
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
		if (got == nil) != (tt.want == nil) || got != nil && (got.FrontProxy != tt.want.FrontProxy || got.Lane != tt.want.Lane || got.Group != tt.want.Group) {
			t.Errorf("%s: route %+v, want %+v", tt.name, got, tt.want)
		}
	}
}

func TestBrokenWatchEndsCleanlyAndBrokenListDoesNot(t *testing.T) {
	f := New(fakeUpstreams(func(*http.Request, upstream.Route) (*http.Response, error) {
		body := io.MultiReader(strings.NewReader("start"), iotest.ErrReader(errors.New("reset")))
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(body)}, nil
	}), fakeHeaders{}, stagetest.Log)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.Serve(w, stagetest.Priced(stagetest.User("u"), "GET "+r.RequestURI, 0).WithContext(r.Context()))
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	for target, clean := range map[string]bool{"/api/v1/pods?watch=1": true, "/api/v1/pods": false} {
		response, err := server.Client().Get(server.URL + target)
		if err == nil {
			_, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		if (err == nil) != clean {
			t.Errorf("%s ended with %v", target, err)
		}
	}
}

type deadlineRecorder struct {
	*httptest.ResponseRecorder
	deadline time.Time
	t        *testing.T
}

func (d *deadlineRecorder) SetWriteDeadline(deadline time.Time) error {
	d.deadline = deadline
	return nil
}

func (d *deadlineRecorder) Write(p []byte) (int, error) {
	if left := time.Until(d.deadline); left != stallTimeout {
		d.t.Errorf("a write may take %v, want %v", left, stallTimeout)
	}
	return d.ResponseRecorder.Write(p)
}

func TestDeadlineRunsOnlyWhileTheClientIsWrittenTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &deadlineRecorder{ResponseRecorder: httptest.NewRecorder(), t: t}
		events, apiserver := io.Pipe()
		guard := &stallGuard{ReadCloser: events, client: http.NewResponseController(client)}
		copied := make(chan struct{})
		go func() { _, _ = io.Copy(struct{ io.Writer }{client}, guard); close(copied) }()
		for range 2 {
			_, _ = io.WriteString(apiserver, "event")
			if synctest.Wait(); !client.deadline.IsZero() {
				t.Error("a quiet watch has a deadline")
			}
			time.Sleep(time.Hour)
		}
		apiserver.Close()
		if <-copied; client.Body.String() != "eventevent" {
			t.Errorf("the client got %q", client.Body)
		}
	})
}

func TestAWatchThatBreaksAtOnceStillLastsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body := &endsCleanly{ReadCloser: io.NopCloser(iotest.ErrReader(errors.New("reset"))), began: time.Now()}
		if _, err := io.ReadAll(body); err != nil || time.Since(body.began) <= time.Second {
			t.Errorf("it ended after %v with %v", time.Since(body.began), err)
		}
	})
}
