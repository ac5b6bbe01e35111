package scenario

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// distantLoads is how many are timed on each route, after one that is not.
const distantLoads = 5

// Distance has a relay stand between the apiserver and whoever talks to it, as before a managed one.
type Distance struct {
	Setup
	RoundTrip time.Duration
}

// A distantRun has the time of one load, by our client and by h2load.
type distantRun struct{ streamed, listed time.Duration }

// Measure observes, since seawall then sends LISTs upstream over HTTP/2 too.
func (s Distance) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) (_ []report.Section, err error) {
		readers, err := l.seedReaders(ctx, monitoringNamespace, "collector", 1)
		if err := errors.Join(err, l.seedPods(ctx)); err != nil {
			return nil, err
		}
		size, sizeErr := l.encodedSize(ctx, true)
		distant, stop, err := l.cp.Direct().Distant(s.RoundTrip)
		if err := errors.Join(sizeErr, err); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, stop()) }()
		plans := append([]routePlan{stockPlan, seawallPlan}, s.earlierPlans()...)
		for i := range plans {
			plans[i].seawallFlags = []string{"--observe", "--upstream=" + distant.URL}
		}
		runs, err := inRounds(ctx, l, plans, 1, func(via *route) (distantRun, error) {
			if len(via.seawalls) == 0 {
				via.Endpoint = distant
			}
			return loadFrom(ctx, via, readers[0])
		})
		if err != nil {
			return nil, err
		}
		var figures []report.Figure
		for i, plan := range plans[1:] {
			ours, direct := runs[i+1][0], runs[0][0]
			figures = append(figures, pair("A streaming list: "+plan.name, report.Milliseconds, ours.streamed, direct.streamed, report.NoTarget))
			if ours.listed > 0 {
				figures = append(figures, pair("A LIST by h2load: "+plan.name, report.Milliseconds, ours.listed, direct.listed, report.NoTarget))
			}
		}
		figures[0].Target = report.Costs(mostStreamCost)
		return []report.Section{{
			Title: "A distant apiserver",
			Method: fmt.Sprintf("A relay adds a round trip of %s before the apiserver. One client loads %s of pods, uncompressed, %d times over HTTP/2, "+
				"through a seawall that observes and directly. If h2load is installed, it then sends as many LISTs.", s.RoundTrip, mebibytes(size), distantLoads),
			Table: report.TableOf(figures...),
		}}, nil
	})
}

var h2loadTime = regexp.MustCompile(`(?s)finished in ([0-9.]+m?s),.*status codes: (\d+) 2xx`)

func loadFrom(ctx context.Context, via *route, reader controlplane.Identity) (run distantRun, _ error) {
	clients, err := via.connect(ctx, reader)
	var start time.Time
	for i := 0; i <= distantLoads && err == nil; i++ {
		if i == 1 {
			start = time.Now()
		}
		_, err = clients[0].ListOnce(ctx, load.List{Path: allPodsPath + "?" + load.StreamingQuery, Protobuf: true, Streaming: true})
	}
	run.streamed = time.Since(start) / distantLoads
	h2load, missing := exec.LookPath("h2load")
	if err != nil || missing != nil {
		return run, err
	}
	// The token is that of a control plane which ends with this run.
	output, err := exec.CommandContext(ctx, h2load, "--requests", strconv.Itoa(distantLoads), "--header", "Authorization: Bearer "+reader.Token,
		"--header", "Accept: application/vnd.kubernetes.protobuf", via.URL+allPodsPath+"?resourceVersion=0").CombinedOutput()
	found := h2loadTime.FindStringSubmatch(string(output))
	if err != nil || found == nil || found[2] != strconv.Itoa(distantLoads) {
		return run, errors.Join(err, fmt.Errorf("h2load printed:\n%s", output))
	}
	all, err := time.ParseDuration(found[1])
	run.listed = all / distantLoads
	return run, err
}
