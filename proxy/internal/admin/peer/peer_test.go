package peer

import (
	"context"
	"crypto"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/replica"
)

type running struct {
	*Peers
	endpoint replica.Endpoint
}

// start returns replicas that know each other, and whose history is their address.
func start(t *testing.T, n int) (all []running) {
	t.Helper()
	var endpoints []replica.Endpoint
	for range n {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address := listener.Addr().String()
		p, err := New(func(context.Context, time.Time) ([]byte, error) { return []byte(address), nil }, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		go p.Serve(t.Context(), listener)
		endpoints = append(endpoints, replica.Endpoint{Address: address, Key: p.Key()})
		all = append(all, running{p, endpoints[len(all)]})
	}
	for _, r := range all {
		r.Know(endpoints)
	}
	return all
}

func (r running) mustAsk(t *testing.T, other running) {
	t.Helper()
	if history, err := r.HistoryOf(t.Context(), other.endpoint, time.Now()); err != nil || string(history) != other.endpoint.Address {
		t.Fatalf("got %q, %v", history, err)
	}
}

func TestHistoryPassesOnlyBetweenReplicasThatKnowEachOther(t *testing.T) {
	for name, spoil := range map[string]func(asker, asked, third running) replica.Endpoint{
		"the asker is unknown": func(_, asked, third running) replica.Endpoint {
			asked.Know([]replica.Endpoint{third.endpoint})
			return asked.endpoint
		},
		"a stranger answers": func(asker, asked, third running) replica.Endpoint {
			asker.Know([]replica.Endpoint{third.endpoint})
			return asked.endpoint
		},
		"another replica answers": func(_, asked, third running) replica.Endpoint {
			return replica.Endpoint{Address: third.endpoint.Address, Key: asked.endpoint.Key}
		},
	} {
		t.Run(name, func(t *testing.T) {
			all := start(t, 3)
			all[0].mustAsk(t, all[1])
			if history, err := all[0].HistoryOf(t.Context(), spoil(all[0], all[1], all[2]), time.Now()); err == nil {
				t.Errorf("got %q", history)
			}
		})
	}
}

func TestIdleStrangersKeepNoReplicaOut(t *testing.T) {
	all := start(t, 2)
	for range 3 * maxUnverified {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", all[1].endpoint.Address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
	}
	all[0].mustAsk(t, all[1])
}

func TestHandshakesAreRationed(t *testing.T) {
	r, began := start(t, 1)[0], time.Now()
	config := tlsConfig(r.identity)
	config.NextProtos = []string{"h2"}
	for range 3 * handshakesPerSecond / 2 {
		conn, err := (&tls.Dialer{Config: config}).DialContext(t.Context(), "tcp", r.endpoint.Address)
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
	}
	if took := time.Since(began); took < time.Second/2 {
		t.Errorf("half as many again as a second allows took %v", took)
	}
}

func newServingKey(t *testing.T) *tls.Certificate {
	t.Helper()
	own, _, err := newOwnKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	return own.certificate()
}

// A keyHolder echoes what it is sent.
type keyHolder struct {
	*Peers
	address string
	serving atomic.Pointer[tls.Certificate]
}

func startSharing(t *testing.T, key *tls.Certificate) *keyHolder {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	h := &keyHolder{address: listener.Addr().String()}
	h.serving.Store(key)
	h.Peers = NewSharingKey(h.serving.Load, nil, func(message []byte) ([]byte, error) { return message, nil }, slog.New(slog.DiscardHandler))
	go h.Serve(t.Context(), listener)
	return h
}

func (h *keyHolder) reaches(t *testing.T, other *keyHolder) bool {
	answer, err := h.Exchange(t.Context(), other.address, []byte("hello"))
	return err == nil && string(answer) == "hello"
}

// withholdBody begins an exchange. finish ends its body, and returns the status code.
func (h *keyHolder) withholdBody(t *testing.T, other *keyHolder) (finish func() int) {
	body, writer := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+other.address+exchangePath, body)
	if err != nil {
		t.Fatal(err)
	}
	code := make(chan int, 1)
	go func() {
		defer close(code)
		if response, err := h.transport.RoundTrip(request); err == nil {
			response.Body.Close()
			code <- response.StatusCode
		}
	}()
	// More than a stream's window, so the handler is reading when this returns.
	if _, err := writer.Write(make([]byte, 4<<20)); err != nil {
		t.Fatal(err)
	}
	return func() int {
		writer.Close()
		return <-code
	}
}

// credulous shows a key, and accepts any.
type credulous struct{ identity }

func (credulous) accept(crypto.PublicKey, bool) error { return nil }

func TestOnlyHoldersOfTheServingKeyExchange(t *testing.T) {
	key := newServingKey(t)
	a, b := startSharing(t, key), startSharing(t, key)
	if !a.reaches(t, b) || !b.reaches(t, a) {
		t.Fatal("replicas with one key do not reach each other")
	}
	// The certificate is public, so showing it must not be enough.
	for _, shown := range []*tls.Certificate{newServingKey(t), {Certificate: key.Certificate, PrivateKey: newServingKey(t).PrivateKey}} {
		stranger := startSharing(t, shown)
		if a.reaches(t, stranger) {
			t.Error("a replica believes a stranger's answer")
		}
		id := credulous{stranger.identity}
		if stranger = (&keyHolder{Peers: &Peers{identity: id, transport: newTransport(id)}}); stranger.reaches(t, a) {
			t.Error("a replica answers a stranger")
		}
	}
}

func TestARenewedKeyPartsNoReplicasAndTheOldOneRunsOut(t *testing.T) {
	old, renewed := newServingKey(t), newServingKey(t)
	a, b, thief := startSharing(t, old), startSharing(t, old), startSharing(t, old)
	inTouch := func(x, y *keyHolder) bool { return x.reaches(t, y) && y.reaches(t, x) }
	if !inTouch(a, b) || !inTouch(a, thief) {
		t.Fatal("replicas with one key do not reach each other")
	}
	finishRequest := thief.withholdBody(t, a)
	for _, h := range []*keyHolder{a, b} {
		if h.serving.Store(renewed); !inTouch(a, b) {
			t.Fatal("a renewal has parted the replicas")
		}
	}
	id := credulous{thief.identity}
	if late := (&keyHolder{Peers: &Peers{identity: id, transport: newTransport(id)}}); late.reaches(t, a) {
		t.Error("the old key opens a new connection")
	}
	for _, h := range []*keyHolder{a, b} {
		key := h.identity.(*sharedKey)
		key.mu.Lock()
		key.replaced = key.replaced.Add(-formerKeyLasts)
		key.mu.Unlock()
	}
	if code := finishRequest(); code != http.StatusForbidden {
		t.Errorf("a request that outlasts its key gets %d", code)
	}
	if thief.reaches(t, a) || a.reaches(t, thief) {
		t.Error("an open connection keeps the old key good")
	}
	body := strings.NewReader("unread")
	if _, err := a.readFrom(old.PrivateKey.(crypto.Signer).Public(), io.NopCloser(body)); err == nil || body.Len() == 0 {
		t.Error("the old key's holder can still fill memory")
	}
	if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return inTouch(a, b), nil }); err != nil {
		t.Error("the replicas do not connect again with the new key")
	}
}
