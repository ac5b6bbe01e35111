package h2

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// echo answers with the request's body and header, and sometimes sends the connection away.
type echo struct {
	t    *testing.T
	seen sync.Map
}

func (e *echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if _, again := e.seen.LoadOrStore(r.URL.Path, true); again || err != nil || r.ProtoMajor != 2 {
		e.t.Errorf("%s came by %s, again: %v: %v", r.URL.Path, r.Proto, again, err)
	}
	if r.URL.Query().Get("dismiss") == "true" {
		w.Header().Set("Connection", "close")
	}
	w.Header()["X-Text"] = r.Header["X-Text"]
	w.Header().Set("Trailer", "X-Announced")
	for piece, _ := strconv.Atoi(r.URL.Query().Get("piece")); len(body) > 0; body = body[min(piece, len(body)):] {
		_, _ = w.Write(body[:min(piece, len(body))])
	}
	w.Header().Set("X-Announced", "a")
	w.Header().Set(http.TrailerPrefix+"X-Late", "b")
}

func exchangeAtRandom(transport http.RoundTripper, url string, seed uint64) error {
	random := rand.New(rand.NewPCG(seed, 0))
	body := make([]byte, random.IntN(1<<random.IntN(20)))
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(body)
	text := []string{strings.Repeat("é", random.IntN(1<<random.IntN(16))), "second"}
	url = fmt.Sprintf("%s/%d?piece=%d&dismiss=%v", url, seed, 100<<random.IntN(12), random.IntN(40) == 0)
	request, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	request.Header["X-Text"] = text
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if trailer := response.Trailer.Get("X-Announced") + response.Trailer.Get("X-Late"); err != nil || !bytes.Equal(got, body) || trailer != "ab" ||
		fmt.Sprint(response.Header["X-Text"]) != fmt.Sprint(text) || response.Header.Get("Date") == "" {
		return fmt.Errorf("%d bytes of %d came back, with the trailer %q: %w", len(got), len(body), trailer, err)
	}
	return nil
}

func TestEachEndAgreesWithNetHTTPAndTheOther(t *testing.T) {
	for name, ours := range map[string]struct{ server, client bool }{"server": {true, false}, "client": {false, true}, "both": {true, true}} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(&echo{t: t})
			if server.EnableHTTP2, server.Config.ErrorLog = true, silent; ours.server {
				Configure(server.Config, ServerConfig{MaxStreams: 100, WriteTimeout: writeTimeout})
			}
			server.StartTLS()
			defer server.Close()
			defer server.CloseClientConnections()
			transport := server.Client().Transport
			if secure := transport.(*http.Transport).TLSClientConfig.Clone(); ours.client {
				secure.NextProtos = []string{"h2"}
				transport = &Transport{Dial: func() (*ClientConn, error) {
					socket, err := tls.Dial("tcp", server.Listener.Addr().String(), secure)
					if err != nil {
						return nil, err
					}
					return NewClientConn(t.Context(), socket)
				}}
			}
			var clients sync.WaitGroup
			for client := range uint64(8) {
				clients.Go(func() {
					for seed := 100 * client; seed < 100*client+25; seed++ {
						if err := exchangeAtRandom(transport, server.URL, seed); err != nil {
							t.Errorf("seed %d: %v", seed, err)
						}
					}
				})
			}
			clients.Wait()
		})
	}
}
