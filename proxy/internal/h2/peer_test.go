package h2

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	testStreams  = 4
	testHeader   = 8 << 10
	idleTimeout  = 90 * time.Second
	writeTimeout = time.Minute
)

var silent = log.New(io.Discard, "", 0)

// A peer is the other end of a connection in memory, frame by frame. It needs a synctest bubble.
type peer struct {
	*http2.Framer
	t      *testing.T
	socket net.Conn
	// deaf has it read no more after the next frame.
	deaf atomic.Bool

	mu    sync.Mutex
	heard []string
}

func newPeer(t *testing.T, socket net.Conn, prefaceBytes int64) *peer {
	p := &peer{t: t, socket: socket, Framer: http2.NewFramer(socket, nil)}
	p.AllowIllegalWrites = true
	t.Cleanup(func() {
		socket.Close()
		time.Sleep(2 * lingerTime)
	})
	go func() {
		_, _ = io.CopyN(io.Discard, socket, prefaceBytes)
		reader := http2.NewFramer(nil, socket)
		reader.ReadMetaHeaders = hpack.NewDecoder(initialTableSize, nil)
		for {
			frame, err := reader.ReadFrame()
			p.note(frame, err)
			if err != nil || p.deaf.Load() {
				return
			}
		}
	}()
	return p
}

func (p *peer) note(frame http2.Frame, err error) {
	line := "closed"
	if err == nil {
		line = describe(frame)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if line != "" {
		p.heard = append(p.heard, line)
	}
}

func describe(frame http2.Frame) string {
	id, end := frame.Header().StreamID, map[bool]string{true: " end"}
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return fmt.Sprintf("%d %s%s%s", id, f.PseudoValue("status"), f.PseudoValue("method"), end[f.StreamEnded()])
	case *http2.DataFrame:
		return fmt.Sprintf("%d %d bytes%s", id, len(f.Data()), end[f.StreamEnded()])
	case *http2.RSTStreamFrame:
		return fmt.Sprintf("%d %v", id, f.ErrCode)
	case *http2.GoAwayFrame:
		return fmt.Sprintf("goaway %d %v", f.LastStreamID, f.ErrCode)
	case *http2.PingFrame:
		return "ping"
	}
	return ""
}

// news returns what has come since the last call, but for settings and window updates.
func (p *peer) news() (heard []string) {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	heard, p.heard = p.heard, nil
	return heard
}

func (p *peer) expect(want ...string) {
	p.t.Helper()
	if got := p.news(); !slices.Equal(got, want) {
		p.t.Errorf("got %q, want %q", got, want)
	}
}

// encode takes names and values in turn.
func encode(fields ...string) []byte {
	var block bytes.Buffer
	for pair := range slices.Chunk(fields, 2) {
		_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1], Sensitive: true})
	}
	return block.Bytes()
}

func (p *peer) headers(id uint32, end bool, fields ...string) error {
	return p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: encode(fields...), EndStream: end, EndHeaders: true})
}

func target(method, path string, more ...string) []string {
	return append([]string{":method", method, ":scheme", "https", ":authority", "seawall", ":path", path}, more...)
}

func (p *peer) get(id uint32, path string) error { return p.headers(id, true, target("GET", path)...) }

// sendBytes uses the first stream.
func (p *peer) sendBytes(bytes int) {
	for piece := range slices.Chunk(make([]byte, bytes), initialFrameSize) {
		check(p.t, p.WriteData(1, false, piece))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connectTo returns a client that has sent nothing.
func connectTo(t *testing.T, state tls.ConnectionState, handler http.HandlerFunc) (*peer, *server) {
	ours, theirs := net.Pipe()
	s := newServer(&http.Server{IdleTimeout: idleTimeout, MaxHeaderBytes: testHeader, ErrorLog: log.New(io.Discard, "", 0)}, ServerConfig{MaxStreams: testStreams, WriteTimeout: writeTimeout})
	go s.serve(ours, &state, handler)
	return newPeer(t, theirs, 0), s
}

func clientOf(t *testing.T, handler http.HandlerFunc, settings ...http2.Setting) (*peer, *server) {
	p, s := connectTo(t, tls.ConnectionState{Version: tls.VersionTLS13}, handler)
	p.greet(settings...)
	return p, s
}

func (p *peer) greet(settings ...http2.Setting) {
	_, err := io.WriteString(p.socket, http2.ClientPreface)
	check(p.t, err)
	check(p.t, p.WriteSettings(settings...))
	synctest.Wait()
}

func (s *server) onlyConn() *serverConn {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		return c
	}
	return nil
}

func answerWith(bytes int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strings.Repeat("x", bytes)) }
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
