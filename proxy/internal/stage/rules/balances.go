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

// A balanceFile keeps slow budgets across restarts. The zero one keeps nothing.
type balanceFile struct {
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
	f := &e.budgets.file
	f.path, f.log, f.waiting = path, log, make(chan chan struct{}, 64)
	f.drawn = map[bool]map[*bucket]struct{}{true: {}, false: {}}
	err := e.budgets.restore(path)
	f.empty = errors.Is(err, fs.ErrNotExist)
	if err != nil && !f.empty {
		log.Error("cannot read the saved budgets, so they start full", "path", path, "error", err)
	}
	return f.run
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
			b.file.note(used)
		}
	}
	return nil
}

// note follows a bucket from when something was taken until it is full again.
func (f *balanceFile) note(used *bucket) {
	if f.path == "" || used.key.Every < slowRefill {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if set := f.drawn[used.key.shared()]; len(set) < maxSaved || used.key.Per == policy.PerRule { // the policy bounds those
		set[used] = struct{}{}
	}
}

// awaitSave returns once what was paid of scarce budgets is on disk, or has failed to get there.
func (f *balanceFile) awaitSave(paid []amountDue) {
	if f.path == "" || !slices.ContainsFunc(paid, func(due amountDue) bool { return due.key.scarce() }) {
		return
	}
	saved, timeout := make(chan struct{}), time.After(longestSave)
	select {
	case f.waiting <- saved:
	case <-timeout:
		return
	}
	select {
	case <-saved:
	case <-timeout:
	}
}

func (f *balanceFile) run(ctx context.Context) {
	complaints := rate.Sometimes{Interval: time.Minute}
	for ended := false; !ended; {
		var waiters []chan struct{}
		select {
		case <-ctx.Done():
			ended = true
		case <-time.After(saveInterval):
		case first := <-f.waiting:
			waiters = append(waiters, first)
		}
		for range len(f.waiting) {
			waiters = append(waiters, <-f.waiting)
		}
		if err := f.save(); err != nil {
			complaints.Do(func() { f.log.Error("cannot save the budgets, so a restart would refill them", "error", err) })
		}
		for _, waiter := range waiters {
			close(waiter)
		}
	}
}

func (f *balanceFile) save() error {
	balances := f.balances()
	if len(balances) == 0 && f.empty {
		return nil
	}
	content, err := json.Marshal(balances)
	if err == nil {
		err = renameio.WriteFile(f.path, content, 0o600)
	}
	f.empty = err == nil && len(balances) == 0
	return err
}

func (f *balanceFile) balances() []balance {
	f.mu.Lock()
	defer f.mu.Unlock()
	balances := []balance{}
	for _, set := range f.drawn {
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
