package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"seawall.dev/seawall/policy/store"
)

func TestHowLongAReplicaIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r roster
		self := store.Peer{Name: "self", Address: "127.0.0.1:8444"}
		r.restore(nil)
		peers, _ := r.update(View{Heard: []Report{{Peer: store.Peer{Name: "crashed", Address: self.Address}}, {Peer: store.Peer{Name: "stopped"}}}}, true, self)
		if peers[0].Address != "" {
			t.Errorf("%+v would be reached at this replica's own address", peers[0])
		}
		r.left("stopped")
		for i, step := range []struct {
			wait           time.Duration
			connected      bool
			known, unheard int
		}{{24 * time.Hour, false, 2, 1}, {time.Second, true, 2, 1}, {time.Minute, true, 2, 0}, {rememberLeaver, true, 1, 0}, {rememberFor, true, 0, 0}} {
			time.Sleep(step.wait)
			if peers, _ := r.update(View{}, step.connected, self); len(peers) != step.known || r.unheard(nil) != step.unheard {
				t.Errorf("step %d: %v are known, and %d assumed to spend", i, peers, r.unheard(nil))
			}
		}
	})
}

func TestAPeerIsKnownAsSoonAsItIsHeard(t *testing.T) {
	m := &Etcd{Member: New(Config{Self: store.Peer{Name: "a"}, Hear: func(Report, bool) {}})}
	m.roster.restore(nil)
	m.hearKey(&mvccpb.KeyValue{Key: []byte("b"), Value: []byte(`{"name": "b", "address": "b:1"}`)})
	if peers := m.Peers(); len(peers) != 1 || peers[0].Address != "b:1" {
		t.Errorf("the peers are %v", peers)
	}
}
