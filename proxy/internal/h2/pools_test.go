package h2

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A slowSocket keeps its peer's writes waiting, which a real socket does only once megabytes are unread.
type slowSocket struct{ net.Conn }

func (s slowSocket) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return s.Conn.Read(p[:min(len(p), 1<<10)])
}

func echoMark(w http.ResponseWriter, r *http.Request) {
	w.Header()["X-Mark"] = r.Header["X-Mark"]
	_, _ = io.Copy(w, r.Body)
}

// exchangeMarks sends nothing but mark, and returns an error if anything else comes back.
func exchangeMarks(ctx context.Context, s *server, shared *Transport, mark string, random *rand.Rand) error {
	ctx, reset := context.WithCancel(ctx)
	defer reset()
	transport, whole, after := shared, false, time.Duration(random.IntN(50))*time.Millisecond
	switch random.IntN(4) {
	case 0:
		defer time.AfterFunc(after, reset).Stop()
	case 1:
		transport = slowTransport(ctx, s, func(socket net.Conn) { time.AfterFunc(after, func() { socket.Close() }) })
	default:
		whole = true
	}
	body := strings.Repeat(mark, random.IntN(1<<random.IntN(18)))
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://seawall/", strings.NewReader(body))
	request.Header.Set("X-Mark", mark)
	var got []byte
	response, err := transport.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		if echoed := response.Header.Get("X-Mark"); echoed != mark {
			return fmt.Errorf("it received the header %q", echoed)
		}
		got, err = io.ReadAll(response.Body)
	}
	if foreign := bytes.Trim(got, mark); len(foreign) > 0 {
		return fmt.Errorf("it received %.40q", foreign)
	}
	if whole && (err != nil || len(got) != len(body)) {
		return fmt.Errorf("%d bytes of %d came back: %w", len(got), len(body), err)
	}
	return nil
}

func slowTransport(ctx context.Context, s *server, dialled func(net.Conn)) *Transport {
	return &Transport{Dial: func() (*ClientConn, error) {
		ours, theirs := net.Pipe()
		dialled(ours)
		go s.serve(theirs, &tls.ConnectionState{Version: tls.VersionTLS13}, http.HandlerFunc(echoMark))
		return NewClientConn(ctx, slowSocket{ours})
	}}
}

func TestPoolsCarryNoBytesBetweenConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(&http.Server{ErrorLog: silent}, ServerConfig{MaxStreams: 100, WriteTimeout: writeTimeout})
		t.Cleanup(func() { time.Sleep(2 * lingerTime) }) // the bubble's clock stops once the test is over
		var streams sync.WaitGroup
		for client, mark := range strings.Split("ABCDEFGH", "") {
			transport := slowTransport(t.Context(), s, func(socket net.Conn) { t.Cleanup(func() { socket.Close() }) })
			for stream := range uint64(3) {
				streams.Go(func() {
					random := rand.New(rand.NewPCG(uint64(client), stream))
					for range 20 {
						if err := exchangeMarks(t.Context(), s, transport, mark, random); err != nil {
							t.Errorf("client %s: %v", mark, err)
							return
						}
					}
				})
			}
		}
		streams.Wait()
	})
}
