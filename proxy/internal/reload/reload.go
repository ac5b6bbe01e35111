// Package reload keeps values that are built from files current.
//
// It compares contents on a timer. A file watch follows an inode, and so misses
// a swapped symlink whose old target stays in place.
package reload

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Interval is how often files are compared.
const Interval = time.Second

// Files records what a value was built from: for each path, a way to tell that it has changed.
type Files map[string]func() (changed bool)

// ReadText returns a file's text without any byte order mark, and has the value
// rebuilt when the file changes.
func (f Files) ReadText(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(content)
	f[path] = func() bool {
		content, err := os.ReadFile(path)
		return err != nil || sha256.Sum256(content) != sum
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}

func (f Files) changed() bool {
	for _, changed := range f {
		if changed() {
			return true
		}
	}
	return false
}

// A Watcher rebuilds the values that were added to it.
type Watcher struct {
	log     *slog.Logger
	failing *prometheus.GaugeVec
	checks  []func()
}

// NewWatcher returns a watcher with no values.
func NewWatcher(log *slog.Logger, registry prometheus.Registerer) *Watcher {
	return &Watcher{log: log, failing: promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "seawall_config_reload_failing",
		Help: "1 while a changed file cannot be loaded and its previous content stays in use.",
	}, []string{"file"})}
}

// Run compares files until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		for _, check := range w.checks {
			check()
		}
	}, Interval)
}

// Add builds a value now, and again whenever a file that it read changes. A
// failed rebuild leaves the last good value. Call Add before Run.
func Add[T any](w *Watcher, name string, build func(Files) (*T, error)) (current func() *T, err error) {
	files := Files{}
	first, err := build(files)
	if err != nil {
		return nil, err
	}
	var value atomic.Pointer[T]
	value.Store(first)
	failing := w.failing.WithLabelValues(name)
	var lastFailure string
	w.checks = append(w.checks, func() {
		if lastFailure == "" && !files.changed() {
			return
		}
		files = Files{}
		rebuilt, err := build(files)
		if err != nil {
			if err.Error() != lastFailure {
				w.log.Error("cannot reload; keeping the previous content", "file", name, "error", err)
			}
			lastFailure = err.Error()
			failing.Set(1)
			return
		}
		value.Store(rebuilt)
		lastFailure = ""
		failing.Set(0)
		w.log.Info("reloaded", "file", name)
	})
	return value.Load, nil
}
