// Package storage names a workload that keeps growing etcd's database, and stops it short of the quota.
//
// The apiserver tells only the size of the database's file, which does not shrink when objects are
// deleted. So room is found by trying: near the quota, a writer that has grown the file may write a
// little, and twice as much after each reading that shows no growth. Growth holds it back, for twice
// as long each time, so all its tries together take little.
package storage

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// mostWriters bounds the table. The one that matters least makes room.
const mostWriters = 4096

// Config sets up a Guard.
type Config struct {
	// Quota is zero if it is not known.
	Quota int64
	// ReadSize asks an apiserver for the size of the database's file.
	ReadSize func(context.Context) (int64, error)
	Objects  func(schema.GroupResource) int64
	// Listen is told when a writer is named, and when it is first refused.
	Listen func(Growth)
	Log    *slog.Logger
}

// A Guard is the stage.
type Guard struct {
	config Config
	errors prometheus.Counter

	mu      sync.Mutex
	writers map[writerKey]*writer
	// size is the largest of the last readings, and unread has the bytes written since readAt.
	size, unread int64
	readings     []int64
	readAt       time.Time
	// step is how many bytes call for a reading.
	step int64
}

// A writerKey is one workload's use of one resource.
type writerKey struct {
	workload string
	resource schema.GroupResource
}

type writer struct {
	last time.Time
	// These two are for the metrics.
	written, errors int64
	// created and updated are bytes since the last reading.
	created, updated int64
	// unmatched are the bytes of its recent creates that no growth has been put down to.
	unmatched float64
	// grown is its part of the file's growth, which fades.
	grown  float64
	period growthPeriod

	// refusable and observed are as of its last write.
	refusable, observed bool
	// allowance is what it may write between two readings near the quota.
	allowance int64
	heldUntil time.Time
	pause     time.Duration
	// objects is how many its resource had when it was held back.
	objects int64
}

// New returns a guard that needs Run.
func New(config Config, registry prometheus.Registerer) *Guard {
	g := &Guard{config: config, writers: map[writerKey]*writer{}, errors: promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "seawall_upstream_errors_total", Help: "Answers of 5xx from the apiservers themselves, and not from aggregated APIs.",
	})}
	registry.MustRegister(collector{g})
	return g
}

func keyOf(req *exchange.Request) writerKey {
	return writerKey{req.Client.Workload, schema.GroupResource{Group: req.Info.APIGroup, Resource: req.Info.Resource}}
}

// Wrap puts the step that counts writes and errors before next.
func (g *Guard) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		defer g.count(req) // an answer that breaks off ends in a panic
		next(w, req)
	}
}

func (g *Guard) count(req *exchange.Request) {
	written, failed := req.Written(), req.UpstreamFailed()
	if written == 0 && !failed {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	w := g.writerOf(keyOf(req))
	w.last, w.written, g.unread = time.Now(), w.written+written, g.unread+written
	if !failed {
		w.refusable, w.observed = refusable(req), req.Observed()
	}
	switch {
	case failed:
		w.errors++
		g.errors.Inc()
	case req.Status == http.StatusCreated:
		w.created += written
	default:
		w.updated += written
	}
}

func (g *Guard) writerOf(key writerKey) *writer {
	w := g.writers[key]
	if w != nil {
		return w
	}
	if len(g.writers) == mostWriters {
		var least writerKey
		for key, other := range g.writers {
			if w == nil || other.grown+float64(other.unread()) < w.grown+float64(w.unread()) {
				least, w = key, other
			}
		}
		delete(g.writers, least)
	}
	w = new(writer)
	g.writers[writerKey{strings.Clone(key.workload), schema.GroupResource{Group: exchange.Clip(key.resource.Group), Resource: exchange.Clip(key.resource.Resource)}}] = w
	return w
}

func (w *writer) unread() int64 { return w.created + w.updated }
