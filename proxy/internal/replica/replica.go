// Package replica lets replicas tell each other their demand, through etcd or directly.
// No request ever waits for it.
package replica

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/policy/store"
)

// heardFor is how long a report stands without another.
const heardFor = 5 * time.Second

// A View is the other replicas at one moment.
type View struct {
	Heard []Report
	// Unheard counts those that may still be serving, though there is no word of them.
	Unheard int
}

// Config sets up a Member.
type Config struct {
	Self  store.Peer
	Store *store.Store
	// Turn acts on a view and returns this replica's report. It is called at
	// ReportInterval, whether or not the others can be reached.
	Turn func(View) Report
	// Hear gets each report of the others, once.
	Hear func(_ Report, afterGap bool)
	Log  *slog.Logger
}

// A Member is this replica's part in that. An Etcd or a Direct carries its reports.
type Member struct {
	config Config
	roster roster
	direct bool

	mu        sync.Mutex
	connected bool
	reports   map[string]Report // by their carrier's key
}

// New returns a member that has heard nobody.
func New(config Config) *Member { return &Member{config: config, reports: map[string]Report{}} }

// Direct reports whether the replicas are joined without etcd.
func (m *Member) Direct() bool { return m.direct }

// View returns the latest reports.
func (m *Member) View() (view View) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.connected {
		view.Heard = slices.Collect(maps.Values(m.reports))
	}
	view.Unheard = m.roster.unheard(view.Heard)
	return view
}

// takeTurns gives each turn's report to publish, until ctx ends.
func (m *Member) takeTurns(ctx context.Context, publish func(Report)) {
	wait.NonSlidingUntilWithContext(ctx, func(context.Context) {
		view := m.View()
		report := m.config.Turn(view)
		report.Peer = m.config.Self
		publish(report)
		if peers, changed := m.roster.update(view, m.Connected(), m.config.Self); changed && !m.direct {
			if err := m.config.Store.RememberPeers(peers); err != nil {
				m.config.Log.Error("cannot remember the other replicas", "error", err)
			}
		}
	}, ReportInterval)
}

// Connected reports whether the others are being heard.
func (m *Member) Connected() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.connected
}

// hear takes a replica's next report. skipped says that one before it never came.
func (m *Member) hear(key string, report Report, skipped bool) {
	if report.Leaving {
		m.roster.left(report.Name)
		m.forget(key)
		return
	}
	m.roster.heard(report.Peer, m.config.Self)
	m.mu.Lock()
	_, known := m.reports[key]
	m.reports[key] = report
	m.mu.Unlock()
	m.config.Hear(report, skipped || !known)
}

func (m *Member) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.reports, key)
}
