package replica

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/policy/store"
)

// A network joins replicas in memory.
type network struct {
	t     *testing.T
	names []string

	mu    sync.Mutex
	up    map[string]*Direct
	cut   map[[2]string]bool
	bytes int
}

type directReplica struct {
	*Direct
	store *store.Store
	stop  func()
	// spent is what it has heard that the others spend.
	spent atomic.Int64
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onNetwork(t *testing.T, names []string, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &network{t: t, names: names, up: map[string]*Direct{}, cut: map[[2]string]bool{}})
	})
}

func (n *network) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// start runs a replica with an empty store, which spends 1 in each turn.
func (n *network) start(name string) *directReplica {
	state, err := store.Open(store.Config{Dir: n.t.TempDir(), FileOnly: true})
	check(n.t, err)
	r := &directReplica{store: state}
	r.Direct = NewDirect(New(Config{
		Self: store.Peer{Name: name}, Store: state, Log: slog.New(slog.DiscardHandler),
		Turn: func(View) Report { return Report{Spendings: []Spending{{Spent: 1}}} },
		Hear: func(report Report, _ bool) { r.spent.Add(int64(report.Spendings[0].Spent)) },
	}), n.names, func(_ context.Context, to string, message []byte) ([]byte, error) {
		n.mu.Lock()
		other, cut := n.up[to], n.cut[[2]string{name, to}]
		n.bytes += len(message)
		n.mu.Unlock()
		if other == nil || cut {
			return nil, errors.New("no route")
		}
		return other.Answer(message)
	})
	n.set(func() { n.up[name] = r.Direct })
	ctx, cancel := context.WithCancel(n.t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.stop = sync.OnceFunc(func() {
		n.set(func() { delete(n.up, name) })
		cancel()
		running.Wait()
		check(n.t, state.Close())
	})
	n.t.Cleanup(r.stop)
	synctest.Wait()
	return r
}

// block returns the replicas that confirm it.
func (r *directReplica) block(t *testing.T, user string) []string {
	block, err := store.NewBlock(store.Target{Kind: store.User, Name: user}, 24*time.Hour, false, store.Author{Reason: "a test"})
	check(t, errors.Join(err, r.store.AddBlock(block)))
	return slices.Sorted(slices.Values(r.Await(t.Context())))
}

func TestABlockIsConfirmedEvenIfOnlyTheOtherReplicaCanDial(t *testing.T) {
	onNetwork(t, []string{"a", "b", "c"}, func(t *testing.T, n *network) {
		n.cut[[2]string{"a", "c"}], n.cut[[2]string{"b", "c"}] = true, true
		a, b, c := n.start("a"), n.start("b"), n.start("c")
		if got := a.block(t, "eve"); !slices.Equal(got, []string{"b", "c"}) || len(b.store.Blocks()) != 1 || len(c.store.Blocks()) != 1 {
			t.Errorf("%v confirmed the block; b has %v and c %v", got, b.store.Blocks(), c.store.Blocks())
		}
	})
}

func TestAReplicaThatIsDownIsNamedAndCatchesUpBeforeItServes(t *testing.T) {
	onNetwork(t, []string{"a", "b"}, func(t *testing.T, n *network) {
		a := n.start("a")
		time.Sleep(2 * rememberFor)
		if got := a.block(t, "eve"); len(got) != 0 || a.Missing() != 1 || len(a.Peers()) != 1 {
			t.Errorf("%v confirmed the block, %d are missing, and the peers are %v", got, a.Missing(), a.Peers())
		}
		for range 2 {
			b := n.start("b")
			if b.Missing() != 0 || len(b.store.Blocks()) != 1 || a.Missing() != 0 {
				t.Errorf("a new replica has the blocks %v, and %d are missing", b.store.Blocks(), a.Missing())
			}
			if b.stop(); a.Missing() != 1 || a.View().Unheard != 0 {
				t.Errorf("after it has left, the view is %+v", a.View())
			}
		}
	})
}

func TestReplicasThatWereApartMergeAndFallQuiet(t *testing.T) {
	onNetwork(t, []string{"a", "b"}, func(t *testing.T, n *network) {
		a, b := n.start("a"), n.start("b")
		a.block(t, "eve")
		n.set(func() { n.cut[[2]string{"a", "b"}], n.cut[[2]string{"b", "a"}] = true, true })
		_, err := b.store.RemoveBlock(store.Target{Kind: store.User, Name: "eve"}, store.Author{})
		check(t, err)
		a.block(t, "mallory")
		if time.Sleep(2 * heardFor); a.View().Unheard != 1 || len(a.View().Heard) != 0 {
			t.Errorf("a replica that is cut off is not assumed to spend: %+v", a.View())
		}
		n.set(func() { clear(n.cut) })
		time.Sleep(3 * ReportInterval)
		for _, r := range []*directReplica{a, b} {
			if blocks := r.store.Blocks(); len(blocks) != 1 || blocks[0].Target.Name != "mallory" {
				t.Errorf("the merged blocks are %v", blocks)
			}
		}

		const turns = 20
		time.Sleep(ReportInterval / 2)
		n.set(func() { n.bytes = 0 })
		before := a.spent.Load()
		time.Sleep(turns * ReportInterval)
		n.set(func() {
			if heard := a.spent.Load() - before; heard != turns || n.bytes > 2*turns*400 {
				t.Errorf("%d turns were heard as %d, in %d bytes", turns, heard, n.bytes)
			}
		})
	})
}

func TestAWrongAddressJoinsNothing(t *testing.T) {
	onNetwork(t, []string{"a", "b"}, func(t *testing.T, n *network) {
		a := n.start("a")
		n.names = []string{"of-another-release"}
		other := n.start("of-another-release")
		other.block(t, "eve")
		n.set(func() { n.up["b"] = other.Direct })
		if got := a.block(t, "mallory"); len(got) != 0 || len(a.store.Blocks()) != 1 || len(other.store.Blocks()) != 1 {
			t.Errorf("%v confirmed the block; the two have %v and %v", got, a.store.Blocks(), other.store.Blocks())
		}
	})
}
