package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
)

const (
	followersNamespace = "followers"
	// The ledger's namespaces. Informers on a quiet one hold old positions.
	busyNamespaces, quietNamespaces = 16, 4

	writerPods     = 4
	readsPerWrite  = 5
	burstWrites    = 40
	longestTraffic = time.Hour
)

// traffic is informers, writes and reads that run through every fault.
type traffic struct {
	seed      uint64
	followers []*load.Follower
	// Readers use the followers' credentials, on connections of their own.
	watchers, readers, writers load.Fleet

	ledger load.Ledger
	// These take the outcomes of the requests that start now.
	reads, writes atomic.Pointer[load.Recorder]

	stopSending, stopFollowing context.CancelFunc
	sending, following         sync.WaitGroup
}

func ledgerNamespace(n int) string { return fmt.Sprintf("ledger-%d", n) }

// newTraffic also starts the lab's seawall, once the seeding is done.
func (f Failover) newTraffic(ctx context.Context, l *lab) (*traffic, error) {
	for n := range busyNamespaces + quietNamespaces {
		if err := l.cp.CreateNamespace(ctx, ledgerNamespace(n)); err != nil {
			return nil, err
		}
	}
	if err := l.cluster.ReadersNamespace(ctx, followersNamespace); err != nil {
		return nil, err
	}
	pods, podsErr := l.cluster.Workload(ctx, seed.Workload{Namespace: followersNamespace, Name: "follower", Pods: f.Informers})
	writers, writersErr := l.cluster.Workload(ctx, seed.Workload{
		Namespace: "writers", Name: "writer", Pods: writerPods, Grant: &seed.Grant{Verb: "create", Resource: "configmaps"},
	})
	err := errors.Join(podsErr, writersErr)
	if err != nil {
		return nil, err
	}
	if l.seawall, err = l.freshSeawall(ctx, defaultShutdownDelay); err != nil {
		return nil, err
	}
	t := &traffic{seed: f.Seed}
	recordAfresh(&t.reads)
	recordAfresh(&t.writes)
	if t.watchers, err = load.Connect(ctx, l.seawall.Endpoint, pods); err != nil {
		return nil, err
	}
	if t.readers, err = load.Connect(ctx, l.seawall.Endpoint, pods[:writerPods*readsPerWrite]); err != nil {
		return nil, err
	}
	if t.writers, err = load.Connect(ctx, l.seawall.Endpoint, writers); err != nil {
		return nil, err
	}
	for i, client := range t.watchers {
		follower, err := client.Follow(ledgerNamespace(i % (busyNamespaces + quietNamespaces)))
		if err != nil {
			return nil, err
		}
		t.followers = append(t.followers, follower)
	}
	return t, nil
}

// start returns once every informer has synced. Call close even if it fails.
func (t *traffic) start(ctx context.Context, writesPerSecond int) error {
	following, stopFollowing := context.WithCancel(ctx)
	sending, stopSending := context.WithCancel(ctx)
	t.stopFollowing, t.stopSending = stopFollowing, stopSending
	for _, follower := range t.followers {
		t.following.Go(func() { follower.Run(following) })
	}
	every := writerPods * time.Second / time.Duration(writesPerSecond)
	t.sending.Go(func() {
		load.Schedule{Clients: len(t.writers), Every: every, For: longestTraffic}.Run(sending, func(turn load.Turn) {
			t.write(ctx, turn.Due, turn.Client, t.choices(turn).IntN(busyNamespaces))
		})
	})
	t.sending.Go(func() {
		load.Schedule{Clients: len(t.readers), Every: every, For: longestTraffic}.Run(sending, func(turn load.Turn) { t.read(ctx, turn) })
	})
	_, err := await(ctx, func() error {
		for i, follower := range t.followers {
			if !follower.HasSynced() {
				return fmt.Errorf("informer %d has not synced", i)
			}
		}
		return nil
	})
	return err
}

func (t *traffic) choices(turn load.Turn) *rand.Rand { return choicesFor(t.seed, turn) }

// choicesFor gives each turn the same numbers in whatever order the turns run.
func choicesFor(seed uint64, turn load.Turn) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(turn.Round)<<32|uint64(turn.Client)))
}

func (t *traffic) write(ctx context.Context, due time.Time, writer, namespace int) bool {
	return t.writes.Load().Measure(ctx, due, func(ctx context.Context) error {
		return t.ledger.Write(ctx, t.writers[writer%len(t.writers)], ledgerNamespace(namespace))
	})
}

// read gets one object or, one time in five, a small collection.
func (t *traffic) read(ctx context.Context, turn load.Turn) {
	choices := t.choices(turn)
	path := "/api/v1/namespaces/" + ledgerNamespace(choices.IntN(busyNamespaces)) + "/serviceaccounts"
	if choices.IntN(5) > 0 {
		path += "/default"
	}
	t.reads.Load().Measure(ctx, turn.Due, func(ctx context.Context) error { return t.readers[turn.Client].Get(ctx, path) })
}

// burst returns when the first of many writes is done, so that a fault that
// follows finds the others at every point on their way.
func (t *traffic) burst(ctx context.Context) {
	done := make(chan bool, burstWrites)
	for n := range burstWrites {
		t.sending.Go(func() { done <- t.write(ctx, time.Now(), n, n%busyNamespaces) })
	}
	<-done
}

// recordAfresh sends the outcomes of later requests to a new recorder.
func recordAfresh(current *atomic.Pointer[load.Recorder]) *load.Recorder {
	fresh := new(load.Recorder)
	current.Store(fresh)
	return fresh
}

// An account is what became of the writes, and what the informers saw of them.
type account struct {
	load.Audit
	events, missed int
	load.Relists
}

// finish ends with a write to every namespace, which an informer that has fallen
// silent would miss. It then reads the truth directly from an apiserver.
func (t *traffic) finish(ctx context.Context, l *lab) (a account, _ error) {
	t.stopSending()
	t.sending.Wait()
	last := recordAfresh(&t.writes)
	for n := range busyNamespaces + quietNamespaces {
		if !t.write(ctx, time.Now(), n, n) {
			l.showFailures("write", last.Summary())
			return a, errors.New("a write failed with every server up")
		}
	}
	stored, err := l.cp.Client.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return a, err
	}
	names := map[string][]string{}
	for _, configMap := range stored.Items {
		names[configMap.Namespace] = append(names[configMap.Namespace], configMap.Name)
	}
	// What is still missing after the wait is a result, not an error.
	_, _ = await(ctx, func() error {
		a.missed = 0
		for _, follower := range t.followers {
			a.missed += follower.Missed(names[follower.Namespace])
		}
		if a.missed > 0 {
			return errors.New("events are missing")
		}
		return nil
	})
	for _, follower := range t.followers {
		a.events += len(names[follower.Namespace])
	}
	a.Audit, a.Relists = t.ledger.Audit(stored.Items), t.relists()
	return a, ctx.Err()
}

func (t *traffic) relists() (all load.Relists) {
	for _, follower := range t.followers {
		relists := follower.Relists()
		all.AfterGone, all.Needless = all.AfterGone+relists.AfterGone, append(all.Needless, relists.Needless...)
	}
	return all
}

func (t *traffic) close() {
	t.stopSending()
	t.stopFollowing()
	t.sending.Wait()
	t.following.Wait()
	for _, fleet := range []load.Fleet{t.watchers, t.readers, t.writers} {
		fleet.Close()
	}
}
