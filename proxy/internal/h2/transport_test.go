package h2

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

// A remote is a transport whose servers are peers, one for each dial.
type remote struct {
	Transport
	t       *testing.T
	servers chan *peer
}

func newRemote(t *testing.T, settings ...http2.Setting) *remote {
	r := &remote{t: t, servers: make(chan *peer, 100)}
	r.Dial = func() (*ClientConn, error) {
		ours, theirs := net.Pipe()
		server := newPeer(t, theirs, int64(len(http2.ClientPreface)))
		go func() { _ = http2.NewFramer(theirs, nil).WriteSettings(settings...) }()
		defer func() { r.servers <- server }()
		return NewClientConn(t.Context(), ours)
	}
	return r
}

// A call is a request and all of its answer.
type call struct {
	cancel context.CancelFunc
	done   chan struct{}
	status int
	body   []byte
	err    error
}

func (r *remote) start(method string, bodyBytes int, header http.Header) *call {
	ctx, cancel := context.WithCancel(r.t.Context())
	c := &call{cancel: cancel, done: make(chan struct{})}
	request, err := http.NewRequestWithContext(ctx, method, "https://apiserver/", bytes.NewReader(make([]byte, bodyBytes)))
	check(r.t, err)
	request.Header = header
	go func() {
		defer close(c.done)
		response, err := r.RoundTrip(request)
		if c.err = err; err == nil {
			defer response.Body.Close()
			c.status = response.StatusCode
			c.body, c.err = io.ReadAll(response.Body)
		}
	}()
	synctest.Wait()
	return c
}

func (c *call) wait() *call {
	<-c.done
	return c
}

func TestOnlyARequestThatWasNotProcessedIsSentAgain(t *testing.T) {
	for name, tt := range map[string]struct {
		turnAway func(*peer) error
		again    bool
	}{
		"before a GOAWAY": {func(p *peer) error { return errors.Join(p.WriteGoAway(1, http2.ErrCodeNo, nil), p.socket.Close()) }, false},
		"after a GOAWAY":  {func(p *peer) error { return p.WriteGoAway(0, http2.ErrCodeNo, nil) }, true},
		"refused": {func(p *peer) error {
			return errors.Join(p.WriteGoAway(1, http2.ErrCodeNo, nil), p.WriteRSTStream(1, http2.ErrCodeRefusedStream))
		}, true},
		"reset":        {func(p *peer) error { return p.WriteRSTStream(1, http2.ErrCodeInternal) }, false},
		"disconnected": {func(p *peer) error { return p.socket.Close() }, false},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRemote(t)
			c := r.start("POST", 10, nil)
			check(t, tt.turnAway(<-r.servers))
			if !tt.again {
				if err := c.wait().err; err == nil || errors.Is(err, ErrUnprocessed) || len(r.servers) > 0 {
					t.Errorf("got %v, and %d more connections", err, len(r.servers))
				}
				return
			}
			second := <-r.servers
			second.expect("1 POST", "1 10 bytes end")
			check(t, second.headers(1, true, ":status", "201"))
			check(t, c.wait().err)
		})
	}
}

func TestAServerThatTurnsAllAwayIsNotAskedForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRemote(t)
		c := r.start("POST", 10, nil)
		for range maxSendings {
			check(t, (<-r.servers).WriteGoAway(0, http2.ErrCodeNo, nil))
		}
		if err := c.wait().err; !errors.Is(err, ErrUnprocessed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestConnectionsAreAsFewAsHoldTheStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRemote(t, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 3}) // of which one stays spare
		r.start("GET", 0, nil).cancel()
		first := <-r.servers
		first.expect("1 GET end", "1 CANCEL")
		for range 3 {
			r.start("GET", 0, nil)
		}
		first.expect("3 GET end", "5 GET end")
		second := <-r.servers
		check(t, second.headers(1, true, ":status", "200"))
		second.expect("1 GET end")
		r.CloseIdleConnections()
		first.expect()
		second.expect("closed")
	})
}

func TestWhatCannotBeSentFailsAloneAndNamesNoValue(t *testing.T) {
	for name, header := range map[string]http.Header{
		"a line in a value": {"Authorization": {"secret\r\nX-Remote-User: admin"}},
		"a bad name":        {":path": {"/secret"}},
		"too large":         {"Authorization": {strings.Repeat("secret", 200)}},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRemote(t, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: 1000}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
			if err := r.start("GET", 0, header).wait().err; err == nil || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v", err)
			}
			r.start("GET", 0, nil)
			(<-r.servers).expect("1 GET end")
		})
	}
}

func TestAResponseThatIsNotWholeEndsInAnError(t *testing.T) {
	for name, tt := range map[string]struct {
		fields []string
		spoil  func(*peer) error
	}{
		"disconnected":        {nil, func(p *peer) error { return p.socket.Close() }},
		"reset without error": {nil, func(p *peer) error { return p.WriteRSTStream(1, http2.ErrCodeNo) }},
		"short":               {[]string{"content-length", "9"}, func(p *peer) error { return p.WriteData(1, true, nil) }},
		"short, by a trailer": {[]string{"content-length", "9"}, func(p *peer) error { return p.headers(1, true, "a", "b") }},
		"long":                {[]string{"content-length", "4"}, func(p *peer) error { return p.WriteData(1, true, []byte("x")) }},
		"silent":              {nil, func(*peer) error { return nil }},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRemote(t)
			c, server := r.start("GET", 0, nil), <-r.servers
			check(t, errors.Join(server.headers(1, false, append([]string{":status", "200"}, tt.fields...)...), server.WriteData(1, false, []byte("part")), tt.spoil(server)))
			if c.wait(); c.err == nil || errors.Is(c.err, io.EOF) || string(c.body) != "part" {
				t.Errorf("got %q and %v", c.body, c.err)
			}
		})
	}
}

func TestAQuietServerIsKeptWhileItAnswersPings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRemote(t)
		r.start("GET", 0, nil)
		server := <-r.servers
		server.expect("1 GET end")
		for range 3 {
			time.Sleep(pingAfter + answerWithin - time.Second)
			server.expect("ping")
			check(t, server.WritePing(true, [8]byte{}))
		}
		time.Sleep(pingAfter + answerWithin)
		server.expect("ping", "closed")
	})
}

func TestAnAnswerDoesNotWaitForABodyThatIsNotRead(t *testing.T) {
	for name, bodyBytes := range map[string]int{"short": shortBody, "long": 10 * shortBody} {
		inBubble(t, name, func(t *testing.T) {
			r := newRemote(t, noWindow)
			c, server := r.start("POST", bodyBytes, nil), <-r.servers
			check(t, errors.Join(server.headers(1, false, ":status", "100"), server.headers(1, false, ":status", "403"), server.WriteData(1, true, []byte("no"))))
			if c.wait(); c.status != http.StatusForbidden || string(c.body) != "no" || c.err != nil {
				t.Errorf("got %d, %q and %v", c.status, c.body, c.err)
			}
			server.expect("1 POST", "1 CANCEL")
		})
	}
}

func TestABodyTellsWhenItHasMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, woken := newRemote(t), make(chan struct{}, 10)
		ctx, cancel := context.WithCancel(t.Context())
		request, _ := http.NewRequestWithContext(ctx, "GET", "https://apiserver/", nil)
		servers := make(chan *peer, 1)
		go func() {
			server := <-r.servers
			server.news()
			_ = server.headers(1, false, ":status", "200")
			servers <- server
		}()
		response, err := r.RoundTrip(request)
		check(t, err)
		defer response.Body.Close()
		body, server := response.Body.(*Body), <-servers
		time.AfterFunc(time.Second, body.StopWaiting)
		if n, err := body.Read(make([]byte, 10)); n > 0 || err != nil {
			t.Errorf("a read that was told not to wait gave %d bytes and %v", n, err)
		}
		for _, step := range []struct {
			cause func()
			bytes int
			err   error
		}{{func() { _ = server.WriteData(1, false, []byte("event")) }, 5, nil}, {cancel, 0, context.Canceled}} {
			if body.Ready(func() { woken <- struct{}{} }) {
				t.Fatal("it is ready with nothing")
			}
			step.cause()
			<-woken
			if n, err := body.Read(make([]byte, 10)); n != step.bytes || !errors.Is(err, step.err) {
				t.Errorf("got %d bytes and %v", n, err)
			}
		}
	})
}
