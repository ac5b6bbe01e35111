package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

const long = time.Minute

type replica struct {
	*Keepers
	Peer
	stop func()
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func startReplicas(t *testing.T, n int, maxWait time.Duration) (all []replica) {
	t.Helper()
	for range n {
		k, err := New(Config{Shares: []int{1, 1}, MaxQueued: 100, MaxWait: maxWait, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		listener := listen(t)
		ctx, stop := context.WithCancel(t.Context())
		t.Cleanup(stop)
		go k.Serve(ctx, listener)
		all = append(all, replica{k, Peer{listener.Addr().String(), k.Key()}, stop})
	}
	for i, r := range all {
		var peers []Peer
		for _, other := range slices.Concat(all[:i], all[i+1:]) {
			peers = append(peers, other.Peer)
		}
		r.SetPeers(peers, true)
	}
	return all
}

// claimOn returns a claim for the one seat of an upstream that asker takes keeper to keep.
func claimOn(asker replica, keeper Peer) Claim {
	for i := 0; ; i++ {
		if found, _ := asker.keeperOf(fmt.Sprint(i)); bytes.Equal(found.Key, keeper.Key) {
			return Claim{Upstream: fmt.Sprint(i), Seats: 1}
		}
	}
}

func (r replica) mustAsk(t *testing.T, claim Claim) Grant {
	t.Helper()
	grant, err := r.Ask(t.Context(), claim)
	if err != nil {
		t.Fatal(err)
	}
	return grant
}

func TestTheBoundHoldsAcrossReplicas(t *testing.T) {
	replicas := startReplicas(t, 3, long)
	var inFlight, waited atomic.Int32
	var all sync.WaitGroup
	for i := range 60 {
		all.Go(func() {
			grant, err := replicas[i%3].Ask(t.Context(), Claim{Upstream: "a", Seats: 2, Claim: fairqueue.Claim{Level: i % 2, Workload: "w\xff"}})
			if err != nil {
				t.Error(err)
				return
			}
			if n := inFlight.Add(1); n > 2 {
				t.Errorf("%d loads in flight", n)
			}
			if time.Sleep(time.Millisecond); grant.Waited {
				waited.Add(1)
			}
			inFlight.Add(-1)
			grant.Release()
		})
	}
	if all.Wait(); waited.Load() == 0 {
		t.Error("none was told that it waited")
	}
}

func TestAKeeperRefusesWhatWaitsTooLong(t *testing.T) {
	replicas := startReplicas(t, 2, 20*time.Millisecond)
	claim := claimOn(replicas[0], replicas[1].Peer)
	defer replicas[1].mustAsk(t, claim).Release()
	if _, err := replicas[0].Ask(t.Context(), claim); !errors.Is(err, fairqueue.ErrTimeout) || !replicas[0].Kept() {
		t.Errorf("got %v; kept = %v", err, replicas[0].Kept())
	}
}

// freezable relays one connection to address until it is told to fall silent.
func freezable(t *testing.T, address string) (relay string, freeze func()) {
	listener, frozen := listen(t), new(atomic.Bool)
	pass := func(to io.Writer, from io.Reader) {
		buffer := make([]byte, 4096)
		for {
			n, err := from.Read(buffer)
			if err != nil || frozen.Load() {
				return
			}
			_, _ = to.Write(buffer[:n])
		}
	}
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		far, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return
		}
		defer far.Close()
		go pass(near, far)
		go pass(far, near)
		<-t.Context().Done()
	}()
	return listener.Addr().String(), func() { frozen.Store(true) }
}

func TestASilentReplicaHoldsUpNobody(t *testing.T) {
	replicas := startReplicas(t, 2, long)
	asker, keeper := replicas[0], replicas[1]
	relay, freeze := freezable(t, keeper.Address)
	asker.SetPeers([]Peer{{relay, keeper.Peer.Key}}, true)
	claim := claimOn(asker, keeper.Peer)
	asker.mustAsk(t, claim)
	freeze()
	if asker.mustAsk(t, claim); asker.Kept() {
		t.Error("it still relies on a keeper that is silent")
	}
	keeper.mustAsk(t, claim).Release() // the silent asker's seat is freed
}

func TestALoadGoesOnWithoutAKeeperThatCannotBeUsed(t *testing.T) {
	for name, spoil := range map[string]func(all []replica){
		"it has stopped":             func(all []replica) { all[1].stop() },
		"it does not know the asker": func(all []replica) { all[1].SetPeers([]Peer{all[2].Peer}, true) },
		"another has its address": func(all []replica) {
			all[0].SetPeers([]Peer{{all[2].Address, all[1].Peer.Key}, all[2].Peer}, true)
		},
		"a stranger has its address": func(all []replica) { all[0].SetPeers([]Peer{{all[2].Address, all[1].Peer.Key}}, true) },
		"a replica is unheard":       func(all []replica) { all[0].SetPeers([]Peer{all[1].Peer}, false) },
	} {
		t.Run(name, func(t *testing.T) {
			replicas := startReplicas(t, 3, long)
			claim := claimOn(replicas[0], replicas[1].Peer)
			defer replicas[1].mustAsk(t, claim).Release()
			spoil(replicas)
			if replicas[0].mustAsk(t, claim).Release(); replicas[0].Kept() {
				t.Error("it does not fall back to dividing the seats")
			}
		})
	}
}

func TestABadClaimIsNotQueued(t *testing.T) {
	keeper := startReplicas(t, 1, long)[0]
	for _, claim := range []Claim{{Seats: 0}, {Seats: 1, Claim: fairqueue.Claim{Level: 2}}, {Seats: 1, Claim: fairqueue.Claim{Level: -1}}} {
		if _, err := keeper.seats.take(t.Context(), claim); !errors.Is(err, errBadClaim) || len(keeper.seats.pools) != 0 {
			t.Errorf("%+v: %v", claim, err)
		}
	}
}

func TestIdleStrangersKeepNoReplicaOut(t *testing.T) {
	replicas := startReplicas(t, 2, long)
	claim := claimOn(replicas[0], replicas[1].Peer)
	for range 2 {
		for range 3 * maxStrangers {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", replicas[1].Address)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { conn.Close() })
		}
		if replicas[0].mustAsk(t, claim).Release(); !replicas[0].Kept() {
			t.Fatal("the keeper was not reached")
		}
	}
}
