package suite

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/standin"
)

const fedWatches = 100

// A feed is an open watch of the stand-in.
type feed struct {
	number int
	body   io.Reader
}

// deliver sends each feed an event, and returns once all have come through.
func (l *lab) deliver(feeds []feed) error {
	for _, f := range feeds {
		l.standIn.Send(f.number)
	}
	for _, f := range feeds {
		if _, err := io.CopyN(io.Discard, f.body, standin.EventBytes); err != nil {
			return fmt.Errorf("a watch ended: %w", err)
		}
	}
	return nil
}

func (r *run) events(ctx context.Context, l *lab, all [len(names)]*contender) (report.Section, error) {
	ctx, closeWatches := context.WithCancel(ctx)
	defer closeWatches()
	var feeds [len(names)][]feed
	for number := range len(all) * fedWatches {
		which := number / fedWatches
		body, err := all[which].open(ctx, number%podCount, call{method: http.MethodGet, path: standin.FeedPath(number)})
		if err != nil {
			return report.Section{}, err
		}
		feeds[which] = append(feeds[which], feed{number, body})
	}
	cpu, err := r.inShortTurns(everyProxy, func(which int) (float64, error) {
		spent, err := cpuPerRequest(func() (events int, err error) {
			for end := time.Now().Add(r.Turn); err == nil && time.Now().Before(end); events += fedWatches {
				err = l.deliver(feeds[which])
			}
			return events, err
		}, all[which].Meter)
		return sum(spent), err
	})
	if err != nil {
		return report.Section{}, err
	}
	delay, err := r.inShortTurns(append(everyProxy, noProxy), func(which int) (float64, error) {
		var delays report.Samples
		for end := time.Now().Add(r.Turn); time.Now().Before(end); time.Sleep(time.Millisecond) {
			start, next := time.Now(), len(delays)%fedWatches
			if err := l.deliver(feeds[which][next : next+1]); err != nil {
				return 0, err
			}
			delays = append(delays, float64(time.Since(start)))
		}
		return delays.Median(), nil
	})
	if err != nil {
		return report.Section{}, err
	}
	takeDirectOff(delay)
	return report.Section{
		Title: "Watch events",
		Method: fmt.Sprintf("The same pods have %d watches open on the stand-in, for %s. For CPU, all are sent an event of 1 KB, again as soon as all have it. "+
			"For the delay, one event is sent at a time, after a pause of 1 ms, and the median without a proxy, %s, is taken off.",
			fedWatches, r.turns(), delay[noProxy].Format(report.Microseconds)),
		Table: report.TableOf(slices.Concat(
			againstPeers("CPU for a watch event", report.Microseconds, cpu, report.NoTarget, report.NoTarget),
			againstPeers("Added median delay", report.Microseconds, delay, report.NoTarget, report.NoTarget),
		)...),
	}, nil
}
