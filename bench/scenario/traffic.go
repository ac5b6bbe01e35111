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
	"seawall.dev/seawall/test/controlplane"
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
	readers, writers load.Fleet

	ledger load.Ledger
	// These take the outcomes of the requests that start now.
	reads, writes atomic.Pointer[load.Recorder]

	stopSending, stopFollowing context.CancelFunc
	sending, following         sync.WaitGroup
}

func ledgerNamespace(n int) string { return fmt.Sprintf("ledger-%d", n) }

// seedTraffic returns the pods that follow the ledger, and those that write it.
func (l *lab) seedTraffic(ctx context.Context, informers int) (followers, writers []controlplane.Identity, _ error) {
	for n := range busyNamespaces + quietNamespaces {
		if err := l.cp.CreateNamespace(ctx, ledgerNamespace(n)); err != nil {
			return nil, nil, err
		}
	}
	followers, followersErr := l.seedReaders(ctx, followersNamespace, "follower", informers)
	writers, writersErr := l.cluster.Workload(ctx, seed.Workload{
		Namespace: "writers", Name: "writer", Pods: writerPods, Grant: &seed.Grant{Verb: "create", Resource: "configmaps"},
	})
	return followers, writers, errors.Join(followersErr, writersErr)
}

// connectTraffic returns traffic that is yet to be started.
func (f Failover) connectTraffic(ctx context.Context, via *route, followers, writers []controlplane.Identity) (*traffic, error) {
	t := &traffic{seed: f.Seed}
	recordAfresh(&t.reads)
	recordAfresh(&t.writes)
	watchers, err := via.connect(ctx, followers...)
	if err != nil {
		return nil, err
	}
	if t.readers, err = via.connect(ctx, followers[:writerPods*readsPerWrite]...); err != nil {
		return nil, err
	}
	if t.writers, err = via.connect(ctx, writers...); err != nil {
		return nil, err
	}
	for i, client := range watchers {
		follower, err := client.Follow(ledgerNamespace(i % (busyNamespaces + quietNamespaces)))
		if err != nil {
			return nil, err
		}
		t.followers = append(t.followers, follower)
	}
	return t, nil
}

// start returns once every informer has synced. Call stop even if it fails.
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
	return await(ctx, func() error {
		for i, follower := range t.followers {
			if !follower.HasSynced() {
				return fmt.Errorf("informer %d has not synced", i)
			}
		}
		return nil
	})
}

func (t *traffic) choices(turn load.Turn) *rand.Rand { return choicesFor(t.seed, turn) }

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
	_ = await(ctx, func() error {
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

func (t *traffic) stop() {
	t.stopSending()
	t.stopFollowing()
	t.sending.Wait()
	t.following.Wait()
}
