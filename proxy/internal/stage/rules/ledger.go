package rules

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/time/rate"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/replica"
)

const (
	// A budget that takes slowRefill or longer is saved, since a restart would refill it sooner.
	slowRefill   = time.Minute
	saveInterval = 5 * time.Second
	// maxSaved bounds the shared budgets that are saved, and apart from them the clients'.
	maxSaved = 1024
	// longestSave is how long a request waits for a disk that hangs.
	longestSave = time.Second
)

// scarce reports whether a shared budget regains less than a request a second. Then each
// one is worth saving before it is spent, and there are few enough to do so.
func (k *budgetKey) scarce() bool {
	return k.shared() && k.Every >= slowRefill && !k.ByCost && float64(k.Size) < k.Every.Seconds()
}

// A balance is a bucket as it is saved. Later releases read it, so its fields keep their names.
type balance struct {
	Budget replica.Budget
	Left   float64
	At     time.Time
}

// A ledger keeps slow budgets in a file. The zero ledger keeps nothing.
type ledger struct {
	path string
	log  *slog.Logger
	// waiting has those who want to hear of the next save.
	waiting chan chan struct{}
	// empty says that the file is known to hold nothing. Only save uses it.
	empty bool

	mu sync.Mutex
	// drawn has the buckets that are not full, by whether they are shared.
	drawn map[bool]map[*bucket]struct{}
}

// KeepIn restores the slow budgets from a file, and returns the task that saves them
// there. Call it before the first request. A file that cannot be read leaves them full.
func (e *Enforcer) KeepIn(path string, log *slog.Logger) (run func(context.Context)) {
	l := &e.budgets.ledger
	l.path, l.log, l.waiting = path, log, make(chan chan struct{}, 64)
	l.drawn = map[bool]map[*bucket]struct{}{true: {}, false: {}}
	err := e.budgets.restore(path)
	l.empty = errors.Is(err, fs.ErrNotExist)
	if err != nil && !l.empty {
		log.Error("cannot read the saved budgets, so they start full", "path", path, "error", err)
	}
	return l.run
}

func (b *budgets) restore(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var balances []balance
	if err := json.Unmarshal(content, &balances); err != nil {
		return err
	}
	for _, saved := range balances {
		if key := budgetKey(saved.Budget); key.Size > 0 && key.Every > 0 {
			used := b.bucket(key)
			used.tokens = min(used.tokens, saved.Left+max(used.at.Sub(saved.At).Seconds(), 0)*used.rate)
			b.ledger.note(used)
		}
	}
	return nil
}

// note follows a bucket from when something was taken until it is full again.
func (l *ledger) note(used *bucket) {
	if l.path == "" || used.key.Every < slowRefill {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if set := l.drawn[used.key.shared()]; len(set) < maxSaved || used.key.Per == policy.PerRule { // the policy bounds those
		set[used] = struct{}{}
	}
}

// awaitSave returns once what was paid of scarce budgets is on disk, or has failed to get there.
func (l *ledger) awaitSave(paid []bill) {
	if l.path == "" || !slices.ContainsFunc(paid, func(due bill) bool { return due.key.scarce() }) {
		return
	}
	saved, timeout := make(chan struct{}), time.After(longestSave)
	select {
	case l.waiting <- saved:
	case <-timeout:
		return
	}
	select {
	case <-saved:
	case <-timeout:
	}
}

func (l *ledger) run(ctx context.Context) {
	complaints := rate.Sometimes{Interval: time.Minute}
	for ended := false; !ended; {
		var waiters []chan struct{}
		select {
		case <-ctx.Done():
			ended = true
		case <-time.After(saveInterval):
		case first := <-l.waiting:
			waiters = append(waiters, first)
		}
		for range len(l.waiting) {
			waiters = append(waiters, <-l.waiting)
		}
		if err := l.save(); err != nil {
			complaints.Do(func() { l.log.Error("cannot save the budgets, so a restart would refill them", "error", err) })
		}
		for _, waiter := range waiters {
			close(waiter)
		}
	}
}

func (l *ledger) save() error {
	balances := l.balances()
	if len(balances) == 0 && l.empty {
		return nil
	}
	content, err := json.Marshal(balances)
	if err == nil {
		err = renameio.WriteFile(l.path, content, 0o600)
	}
	l.empty = err == nil && len(balances) == 0
	return err
}

func (l *ledger) balances() []balance {
	l.mu.Lock()
	defer l.mu.Unlock()
	balances := []balance{}
	for _, set := range l.drawn {
		for used := range set {
			if left := used.level(); left < float64(used.key.Size) {
				balances = append(balances, balance{replica.Budget(used.key), left, used.now()})
			} else {
				delete(set, used)
			}
		}
	}
	return balances
}
