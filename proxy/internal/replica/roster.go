package replica

import (
	"maps"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/policy/store"
)

const (
	// A replica that vanishes may only be cut off from etcd, and still be serving.
	rememberFor = time.Hour
	// One that left may be restarting just as etcd fails.
	rememberLeaver = 5 * time.Minute
	// For so long a replica that vanished is assumed to be spending.
	suspectFor = 30 * time.Second
	// MaxPeers bounds the other replicas that one knows.
	MaxPeers = 64
)

// A roster is every other replica that commands should reach.
type roster struct {
	mu    sync.Mutex
	peers map[string]store.Peer
	// absent counts only time during which etcd could have told of a peer.
	absent  map[string]time.Duration
	updated time.Time
	saved   []store.Peer
	// listed are never forgotten.
	listed []string
}

func (r *roster) restore(peers []store.Peer) {
	r.peers, r.absent, r.saved, r.updated = map[string]store.Peer{}, map[string]time.Duration{}, peers, time.Now()
	for _, peer := range peers {
		r.peers[peer.Name], r.absent[peer.Name] = peer, suspectFor-2*time.Second // it may be long gone
	}
}

func (r *roster) left(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.peers[name]; known {
		r.absent[name] = rememberFor - rememberLeaver
	}
}

func (r *roster) unheard(heard []Report) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.peers {
		if r.absent[name] < suspectFor && !slices.ContainsFunc(heard, func(report Report) bool { return report.Name == name }) {
			n++
		}
	}
	return n
}

func (r *roster) update(view View, connected bool, self store.Peer) (peers []store.Peer, changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.peers {
		if connected {
			r.absent[name] += time.Since(r.updated)
		}
		if r.absent[name] > rememberFor && !slices.Contains(r.listed, name) {
			delete(r.peers, name)
			delete(r.absent, name)
		}
	}
	r.updated = time.Now()
	for _, report := range view.Heard {
		r.admit(report.Peer, self)
	}
	peers = r.sorted()
	changed, r.saved = !slices.Equal(peers, r.saved), peers
	return peers, changed
}

// heard enters a peer at once, or a command just after its start would pass it by.
func (r *roster) heard(peer, self store.Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.admit(peer, self)
}

func (r *roster) admit(peer, self store.Peer) {
	if _, known := r.peers[peer.Name]; peer.Name != self.Name && (known || len(r.peers) < MaxPeers) {
		if peer.Address == self.Address { // as with loopback on each machine
			peer.Address = ""
		}
		r.peers[peer.Name], r.absent[peer.Name] = peer, 0
	}
}

func (r *roster) sorted() (peers []store.Peer) {
	for _, name := range slices.Sorted(maps.Keys(r.peers)) {
		peers = append(peers, r.peers[name])
	}
	return peers
}

// Peers returns every other replica that is known, heard or not.
func (m *Member) Peers() []store.Peer {
	m.roster.mu.Lock()
	defer m.roster.mu.Unlock()
	return m.roster.sorted()
}
