package storage

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// The size is read each readInterval, or once a step of bytes has passed, but at most each shortestInterval.
	// A reading is a whole scrape, so readings take at most a tenth of the time.
	readInterval, shortestInterval, restPerReading = time.Minute, time.Second, 10
	readTimeout                                    = 20 * time.Second
	// The step doubles while the file does not grow. Near the quota it shrinks, to smallestStep.
	usualStep, smallestStep = 8 << 20, 256 << 10
	// Each reading is of any one member of etcd, and the fullest decides. So many readings nearly always have it.
	keptReadings = 20
	// A writer is named once its part is a twentieth of the file, over several readings.
	leastGrown, partOfSize, leastReadings = 16 << 20, 20, 3
	// A part of one reading's growth counts only from a quarter on, since all who write to a growing file add to it.
	// With the overhead, one whose writes are spread over eight replicas still counts at each.
	leastShare = 0.25
	// overhead is the most that a byte written takes in the file.
	overhead = 2
	// growthMemory is long, since a database can fill over days. A period ends after quietTime without growth.
	growthMemory, quietTime = 24 * time.Hour, 10 * time.Minute
	// A create may take a free page, and show as growth only just before the next compaction.
	createsMemory = 10 * time.Minute
	forgetAfter   = time.Hour
)

// A growthPeriod is one in which a writer keeps growing the file.
type growthPeriod struct {
	began, last    time.Time
	bytes          int64
	readings       int
	named, refused bool
}

// A Growth is a writer that has been named.
type Growth struct {
	Workload, Resource string
	BytesPerSecond     float64
	// Quota is zero if it is not known, and so is Left, which is the time until it is reached.
	Size, Quota int64
	Left        time.Duration
	// Refused says that its writes are.
	Refused bool
}

// Run follows the size until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	logRate := rate.Sometimes{Interval: time.Hour}
	var next time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if time.Now().Before(next) || !g.due() {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		began := time.Now()
		size, err := g.config.ReadSize(ctx)
		if next = began.Add(max(restPerReading*time.Since(began), shortestInterval)); err != nil {
			next = next.Add(readInterval / 6)
			logRate.Do(func() { g.config.Log.Warn("cannot read the size of etcd's database", "error", err) })
			return
		}
		for _, growth := range g.take(size) {
			g.config.Log.Warn("a workload keeps growing etcd", "workload", growth.Workload, "resource", growth.Resource,
				"bytesPerSecond", math.Round(growth.BytesPerSecond), "size", growth.Size, "quota", growth.Quota, "refused", growth.Refused)
			g.config.Listen(growth)
		}
	}, shortestInterval/10)
}

func (g *Guard) due() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	step := max(g.step, usualStep)
	if g.config.Quota > 0 {
		step = min(step, max(g.mostAllowance(), smallestStep))
	}
	for _, w := range g.writers {
		if g.awaitsReading(w) {
			return true
		}
	}
	return g.unread > step || time.Since(g.readAt) >= readInterval && (g.unread > 0 || g.near())
}

// take divides a reading's growth among the writers, and returns those that there is news of.
func (g *Guard) take(reading int64) (news []Growth) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.readings = append(g.readings[max(len(g.readings)-keptReadings+1, 0):], reading)
	now, size := time.Now(), slices.Max(g.readings)
	growth := max(size-cmp.Or(g.size, size), 0)
	if g.step = min(2*max(g.step, usualStep), size/4); growth > 0 {
		g.step = size / partOfSize
	}
	var created, updated float64
	for _, w := range g.writers {
		w.unmatched = w.unmatched*math.Exp(-now.Sub(g.readAt).Seconds()/createsMemory.Seconds()) + float64(w.created)
		created, updated = created+w.unmatched, updated+float64(w.updated)
	}
	// Creates come first, since compaction gives back what a steady rate of updates takes.
	byCreates := min(float64(growth), overhead*created)
	byUpdates := min(float64(growth)-byCreates, overhead*updated)
	since, fading := g.readAt, math.Exp(-now.Sub(g.readAt).Seconds()/growthMemory.Seconds())
	fading *= min(float64(size)/float64(max(g.size, 1)), 1) // as by a defragmentation
	g.size, g.unread, g.readAt = size, 0, now
	for key, w := range g.writers {
		part := byCreates * w.unmatched / max(created, 1)
		w.unmatched = max(w.unmatched-part, 0)
		part += byUpdates * float64(w.updated) / max(updated, 1)
		if w.grown *= fading; now.Sub(w.period.last) > quietTime && now.After(w.heldUntil.Add(quietTime)) {
			w.period = growthPeriod{}
		}
		if p := &w.period; part > 0 && part >= leastShare*float64(growth) {
			w.grown, p.bytes, p.readings, p.last = w.grown+part, p.bytes+int64(part), p.readings+1, now
			if p.began.IsZero() {
				p.began = since
			}
		}
		g.judge(key, w, growth > 0)
		was := w.period
		w.period.refused = was.refused || now.Before(w.heldUntil)
		w.period.named = was.named || w.period.refused || was.readings >= leastReadings && g.caused(w)
		if w.period != was {
			news = append(news, g.growthOf(key, w))
		}
		if w.created, w.updated = 0, 0; now.Sub(w.last) > forgetAfter && w.grown < usualStep && w.pause == 0 {
			delete(g.writers, key)
		}
	}
	return news
}

// caused reports whether a writer's part of the growth matters: of the file, or of the room that is left.
func (g *Guard) caused(w *writer) bool {
	return w.grown >= float64(max(g.size/partOfSize, leastGrown)) || g.config.Quota > 0 && w.grown > float64(max(g.room()/4, g.config.Quota/200))
}

func (g *Guard) growthOf(key writerKey, w *writer) Growth {
	growth := Growth{
		Workload: exchange.Text(key.workload), Resource: exchange.Text(key.resource.String()), Size: g.size, Quota: g.config.Quota,
		BytesPerSecond: float64(w.period.bytes) / max(w.period.last.Sub(w.period.began).Seconds(), 1), Refused: time.Now().Before(w.heldUntil) && !w.observed,
	}
	if !growth.Refused && growth.BytesPerSecond > 0 {
		const longest = 365 * 24 * time.Hour
		growth.Left = time.Duration(min(float64(g.room())/growth.BytesPerSecond, longest.Seconds())) * time.Second
	}
	return growth
}

// Growths returns the writers that are named, the fastest first.
func (g *Guard) Growths() (all []Growth) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, w := range g.writers {
		if w.period.named {
			all = append(all, g.growthOf(key, w))
		}
	}
	slices.SortFunc(all, func(a, b Growth) int { return cmp.Compare(b.BytesPerSecond, a.BytesPerSecond) })
	return all
}
