package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// sentOnce allows for the changes that are made while the apiserver is scraped.
var sentOnce = report.AtMost(1.02)

// An eventMark is a moment in the watch storm.
type eventMark struct {
	podTraffic
	changes int
}

func (m *mirrorLab) watches(ctx context.Context) ([]report.Section, error) {
	l := m.lab
	if err := l.waitUntilCalm(ctx); err != nil {
		return nil, err
	}
	var start, third, end eventMark
	var err, thirdErr error
	if start.podTraffic, err = l.podTrafficSoFar(ctx); err != nil {
		return nil, err
	}
	storm := OtherStorms{Setup: m.Setup, ChangeRate: m.ChangeRate, Duration: m.WatchFor}.watchStorm(load.Timeout, func(changes *load.Recorder) {
		pause(ctx, m.WatchFor/3)
		// The apiserver reads its counters at some time during the scrape.
		before := changes.Summary().Served()
		third.podTraffic, thirdErr = l.podTrafficSoFar(ctx)
		third.changes = (before + changes.Summary().Served()) / 2
	})
	t, err := onRoute(ctx, l, mirrorPlan, func(via *route) (_ *trial, err error) {
		t, stormErr := l.runTrial(ctx, via, time.Second, storm) // no target rests on the idle latency
		end.podTraffic, err = l.podTrafficSoFar(ctx)
		return t, errors.Join(stormErr, thirdErr, err)
	})
	if err != nil {
		return nil, err
	}
	c, changes, d := comparison{ours: []*trial{t}}, t.requests.Summary(), t.deliveries
	// The watches that were open at the start are the apiserver's own, whose events are left out.
	eventsPerChange := func(since eventMark) float64 {
		made := changes.Served() - since.changes
		return float64(end.events-since.events-start.openWatches*made) / float64(max(made, 1))
	}
	return []report.Section{{
		Title: "Watches through the mirror",
		Method: fmt.Sprintf("%s agents each watch all pods as protobuf, of which another workload changes %s a second for %g s, beside the probes. %s "+
			"It runs once, through a cold seawall with `--mirror=auto`. The first watches are forwarded until the copy is open, and seawall then ends them. "+
			"Like informers, the agents set a timeout, accept bookmarks and resume where they were. Each change carries a stamp, which every agent must see once, "+
			"within %g s of the last change. Delays count from when a change was due. The apiserver's events are `apiserver_watch_events_total` for pods, "+
			"less the bookmarks and one for each of its own watches of pods (%d). Their target is once, with room for the changes made during a scrape.",
			report.Count(m.Nodes), report.Count(m.ChangeRate), m.WatchFor.Seconds(), m.describeCluster(), load.Timeout.Seconds(), start.openWatches),
		Table: report.TableOf(
			c.figure(servedOfOffered("Changes", t), report.NoTarget),
			report.Alone("Events delivered, of "+report.Count(d.Due)+" due", report.Plain, d.Due-d.Lost, report.NoTarget),
			c.figure(eventsLost, report.NoneEver),
			c.figure(eventsRepeated, report.NoneEver),
			report.Alone("Watchers with either fault", report.Plain, d.Wronged, report.NoneEver),
			report.Alone("Watches that were ended cleanly", report.Plain, d.Ended, report.NoTarget),
			report.Alone("Watches that broke off", report.Plain, d.Broken, report.NoTarget),
			c.figure(probesFailed, report.NoneEver),
			c.figure(leaseP99, report.NoTarget),
			report.Alone("The apiserver's events for a change, in the whole run", report.Plain, eventsPerChange(start), report.NoTarget),
			report.Alone(fmt.Sprintf("The same, after the first %.3g s", m.WatchFor.Seconds()/3), report.Plain, eventsPerChange(third), sentOnce),
			report.Alone("The apiserver's bookmarks, in the whole run", report.Plain, end.bookmarks-start.bookmarks, report.NoTarget),
			report.Alone("A change's write, p50", report.Milliseconds, changes.P50, report.NoTarget),
			report.Alone("Event delay, p50", report.Milliseconds, d.DelayP50, report.NoTarget),
			report.Alone("Event delay, p99", report.Milliseconds, d.DelayP99, report.NoTarget),
			c.figure(generatorCores, report.NoTarget),
		),
	}}, nil
}
