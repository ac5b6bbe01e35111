package scenario

import (
	"context"
	"errors"
	"time"

	"seawall.dev/seawall/bench/load"
)

// A FanOut is the watch storm through the mirror.
type FanOut struct {
	Outcome
	Deliveries
	Changes load.Summary
	// Whole and Late are the apiserver's events in the whole run, and after its first third.
	Whole, Late SentEvents
	// OwnWatches are the apiserver's of itself, whose events are left out.
	OwnWatches int
}

// SentEvents is what the apiserver sent to watchers of pods while changes were made.
type SentEvents struct{ Changes, Events, Bookmarks int }

// An eventMark is a moment in the watch storm.
type eventMark struct {
	podTraffic
	changes int
}

// Watches runs the watch storm once.
func (m *MirrorLab) Watches(ctx context.Context) (f FanOut, _ error) {
	l := m.lab
	if err := l.waitUntilCalm(ctx); err != nil {
		return f, err
	}
	alone, err := l.podTrafficSoFar(ctx)
	if err != nil {
		return f, err
	}
	var third eventMark
	var thirdErr error
	// No target rests on the idle latency.
	s := OtherStorms{Setup: m.Setup, Pods: m.Pods, ChangeRate: m.ChangeRate, Duration: m.WatchFor, Baseline: time.Second}
	kind := s.watchStorm(load.Timeout, func(changes *load.Recorder) {
		pause(ctx, m.WatchFor/3)
		// The apiserver reads its counters at some time during the scrape.
		before := changes.Summary().Served()
		third.podTraffic, thirdErr = l.podTrafficSoFar(ctx)
		third.changes = (before + changes.Summary().Served()) / 2
	})
	err = l.onRoute(ctx, mirrorPlan, func(via route) error {
		r, stormErr := s.storm(ctx, l, via, kind, stormCast{m.who, m.agents[oneAccount], m.changer})
		end, endErr := l.podTrafficSoFar(ctx)
		if err := errors.Join(stormErr, thirdErr, endErr); err != nil {
			return err
		}
		l.showFailedProbes(r.trial)
		since := func(mark eventMark) SentEvents {
			changes := r.changes.Served() - mark.changes
			return SentEvents{changes, end.events - mark.events - alone.openWatches*changes, end.bookmarks - mark.bookmarks}
		}
		f = FanOut{r.outcome(), r.events, r.changes, since(eventMark{podTraffic: alone}), since(third), alone.openWatches}
		return nil
	})
	return f, err
}
