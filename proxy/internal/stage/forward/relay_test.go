package forward

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func answering(body func() io.Reader) *Forwarder {
	return New(fakeUpstreams(func(*http.Request, upstream.Route) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(body())}, nil
	}), fakeHeaders{}, stagetest.Log)
}

func TestBrokenWatchEndsCleanlyAndAnythingElseDoesNot(t *testing.T) {
	f := answering(func() io.Reader {
		return io.MultiReader(strings.NewReader("start"), iotest.ErrReader(errors.New("reset")))
	})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.Serve(w, stagetest.Priced(stagetest.User("u"), "GET "+r.RequestURI, 0).WithContext(r.Context()))
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	for target, clean := range map[string]bool{"/api/v1/pods?watch=1": true, "/api/v1/pods": false, "/api/v1/nodes/n": false, "/metrics": false} {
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

// A pausingClient takes a while for each write, unless its deadline passes.
type pausingClient struct {
	*httptest.ResponseRecorder
	pause  time.Duration
	cutOff chan struct{}
}

func (c *pausingClient) SetWriteDeadline(deadline time.Time) error {
	if deadline.Before(time.Now()) {
		close(c.cutOff)
	}
	return nil
}

func (c *pausingClient) Write(p []byte) (int, error) {
	select {
	case <-c.cutOff:
		return 0, os.ErrDeadlineExceeded
	case <-time.After(c.pause):
		return c.ResponseRecorder.Write(p)
	}
}

func TestOnlyAClientThatHoldsUpAWriteIsCutOff(t *testing.T) {
	const watch, object = "GET /api/v1/pods?watch=1", "GET /api/v1/nodes/n"
	for _, tt := range []struct {
		line   string
		places int
		pause  time.Duration
		want   string
	}{
		{watch, 1, stall.Longest - time.Second, "eventevent"},
		{watch, 1, stall.Longest + time.Second, ""},
		{watch, 0, stall.WriteLimit - time.Second, "eventevent"},
		{watch, 0, stall.WriteLimit + time.Second, ""},
		{object, 1, stall.WriteLimit + time.Second, ""},
	} {
		for _, header := range []http.Header{{}, {"Upgrade": {"h2c"}}} {
			synctest.Test(t, func(t *testing.T) {
				client := &pausingClient{httptest.NewRecorder(), tt.pause, make(chan struct{})}
				events, apiserver := io.Pipe()
				go func() {
					for range 2 {
						time.Sleep(time.Hour)
						_, _ = io.WriteString(apiserver, "event")
					}
					apiserver.Close()
				}()
				defer func() {
					if aborted := recover() != nil; client.Body.String() != tt.want || aborted != (tt.want == "") {
						t.Errorf("%+v with %v: the client got %q; aborted: %v", tt, header, client.Body, aborted)
					}
					_, _ = io.ReadAll(events)
				}()
				req := stagetest.Priced(stagetest.User("u"), tt.line, 0)
				req.Header = header
				f := answering(func() io.Reader { return events })
				f.SlowReaders = stall.NewSlowReaders(tt.places)
				f.Serve(client, req)
			})
		}
	}
}

type watchedReader struct {
	io.Reader
	lastBuffer atomic.Int64
}

func (r *watchedReader) Read(p []byte) (int, error) {
	r.lastBuffer.Store(int64(len(p)))
	return r.Reader.Read(p)
}

// streamOf returns the body of a real response that carries events, over a pipe.
func streamOf(t *testing.T, http2 bool, events <-chan string) io.Reader {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	near := stagetest.Connect(&http.Server{Protocols: &protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for open, event := true, ""; open; event, open = <-events {
			_, _ = io.WriteString(w, event)
			w.(http.Flusher).Flush()
		}
	})})
	client := http.Client{Transport: &http.Transport{Protocols: &protocols, DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}}
	response, err := client.Get("http://apiserver/")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		response.Body.Close()
		near.Close()
		time.Sleep(time.Minute)
	})
	return response.Body
}

// This rests on net/http's empty reads waiting for data, which it does not promise.
func TestIdleWatchHoldsNoBuffer(t *testing.T) {
	for _, http2 := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			events := make(chan string)
			defer close(events)
			body, client := &watchedReader{Reader: streamOf(t, http2, events)}, httptest.NewRecorder()
			go answering(func() io.Reader { return body }).Serve(client, stagetest.Priced(stagetest.User("u"), "GET /api/v1/pods?watch=1", 0))
			for _, event := range []string{"", "added", strings.Repeat("x", 2*bufferSize)} {
				events <- event
				synctest.Wait()
				if held := body.lastBuffer.Load(); held > 0 || client.Body.String() != event || !client.Flushed {
					t.Errorf("HTTP/2 %v: after %d of %d bytes, it waits with %d", http2, client.Body.Len(), len(event), held)
				}
				client.Body.Reset()
			}
		})
	}
}

func TestAWatchThatBreaksAtOnceStillLastsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body := &endsCleanly{ReadCloser: io.NopCloser(iotest.ErrReader(errors.New("reset"))), began: time.Now()}
		if _, err := io.ReadAll(body); err != nil || time.Since(body.began) <= time.Second {
			t.Errorf("it ended after %v with %v", time.Since(body.began), err)
		}
	})
}

func TestForwardingKeepsToItsAllocations(t *testing.T) {
	const most = 20 // the race detector adds a few
	body, req := strings.NewReader(""), stagetest.Request(stagetest.Pod("a", "b", "c"), "GET /api/v1/nodes/n")
	f, client := answering(func() io.Reader { body.Reset("object"); return body }), httptest.NewRecorder()
	if allocations := testing.AllocsPerRun(1000, func() { f.Serve(client, req) }); allocations > most {
		t.Errorf("a GET makes %v allocations, want at most %d", allocations, most)
	}
}
