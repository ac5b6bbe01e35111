package suite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/standin"
)

const watchesPerConnection = 50

func (r *run) watches(ctx context.Context, l *lab) ([]section, error) {
	kubelets, err := l.kubelets(r.Watches / watchesPerConnection)
	if err != nil {
		return nil, err
	}
	resident, err := inTurns(r.Rounds, everyProxy, func(which int) (float64, error) {
		r.progress.Step(fmt.Sprintf("  %s watches through %s", report.Count(r.Watches), names[which]))
		c, err := l.start(ctx, which, l.standIn.Endpoint, nil)
		if err != nil {
			return 0, err
		}
		defer c.stop()
		before, err := c.Resident()
		if err != nil {
			return 0, err
		}
		if err := c.add(ctx, c.Endpoint, kubelets); err != nil {
			return 0, err
		}
		stillOpen, err := c.watch(ctx, r.Watches, standin.WatchPath)
		if err != nil {
			return 0, err
		}
		time.Sleep(turnsPerSample * r.Turn)
		after, err := c.Resident()
		return float64(after-before) / float64(r.Watches), errors.Join(err, stillOpen())
	})
	if err != nil {
		return nil, err
	}
	return []section{{
		title: "Idle watches",
		method: fmt.Sprintf("%s kubelets open %d watches each on the stand-in, through a proxy that was just started, %d times over. "+
			"The figure is all that the proxy's resident memory grew by, connections and garbage included, for each watch.",
			report.Count(len(kubelets)), watchesPerConnection, r.Rounds),
		rows: rowsOf(againstPeers("Memory for an idle watch", kibibytes, resident, atMost(40<<10), target{})),
	}}, nil
}
