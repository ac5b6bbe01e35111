package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// Correctness is the review storm with visitors mixed in who must not get the
// scraper's answers. Every answer through seawall is compared with the one the
// apiserver gave the same kubelet for the same question; nothing in the cluster
// changes in between.
type Correctness struct{ Scrapes }

// A tally counts the comparisons for one visitor.
type tally struct {
	mu               sync.Mutex
	compared, differ int
	firstDifference  string
}

func (t *tally) add(node, difference string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.compared++
	if difference == "" {
		return
	}
	t.differ++
	if t.differ == 1 {
		t.firstDifference = "at " + node + ", " + difference
	}
}

// Run fails if any answer differs, or if any review goes unanswered and so
// cannot be compared.
func (c Correctness) Run(ctx context.Context, out io.Writer) error {
	return c.inLab(ctx, out, "", func(l *lab) error {
		visitors, err := l.seedVisitors(ctx)
		if err != nil {
			return err
		}
		reference, err := l.askAPIServer(ctx, visitors)
		if err != nil {
			return err
		}
		if err := l.startSeawall(ctx); err != nil {
			return err
		}
		return c.storm(ctx, l, visitors, reference)
	})
}

// askAPIServer returns the direct answers, by node and then by visitor.
func (l *lab) askAPIServer(ctx context.Context, visitors []visitor) ([][]answers, error) {
	l.progress.Step(fmt.Sprintf("Asking the apiserver about %d visitors at each node", len(visitors)))
	kubelets, err := load.Connect(ctx, l.cp.Direct(), l.cluster.Kubelets)
	if err != nil {
		return nil, err
	}
	defer kubelets.Close()
	reference := make([][]answers, len(kubelets))
	return reference, load.ForEach(ctx, len(kubelets), func(ctx context.Context, i int) error {
		node := l.cluster.Nodes[i]
		for _, v := range visitors {
			a, err := review(ctx, kubelets[i], node, v)
			if err != nil {
				return fmt.Errorf("review %q at %s directly: %w", v.name, node, err)
			}
			if a.verdict() != v.intended(i) {
				return fmt.Errorf("the apiserver %s %q at %s, who was meant to be %s", a.verdict(), v.name, node, v.intended(i))
			}
			reference[i] = append(reference[i], a)
		}
		return nil
	})
}

func (c Correctness) storm(ctx context.Context, l *lab, visitors []visitor, reference [][]answers) error {
	l.progress.Step(fmt.Sprintf("Mixed storm through seawall: %s kubelets, each visited every %s, for %s",
		report.Count(c.Nodes), c.Interval, c.Duration))
	via := l.seawallRoute()
	kubelets, err := load.Connect(ctx, via.Endpoint, l.cluster.Kubelets)
	if err != nil {
		return err
	}
	defer kubelets.Close()

	var reviews load.Recorder
	tallies := make([]tally, len(visitors))
	visit := func(turn load.Turn) {
		// Each round, all visitors are somewhere, and each moves to another node.
		i := (turn.Client + turn.Round) % len(visitors)
		kubelet, node, want := kubelets[turn.Client], l.cluster.Nodes[turn.Client], reference[turn.Client][i]
		reviews.Measure(ctx, turn.Due, func(ctx context.Context) error {
			got, err := kubelet.ReviewToken(ctx, visitors[i].token)
			if err == nil {
				tallies[i].add(node, tokenDifference(got, want.token))
			}
			return err
		})
		if want.access == nil {
			return
		}
		reviews.Measure(ctx, time.Now(), func(ctx context.Context) error {
			got, err := kubelet.ReviewNodeAccess(ctx, want.token.Status.User, node, visitors[i].subresource)
			if err == nil {
				tallies[i].add(node, accessDifference(got, want.access))
			}
			return err
		})
	}
	used, err := l.usageDuring(ctx, via, func() {
		status := func() string { return "reviews unanswered: " + report.Failures(reviews.Summary()) }
		l.progress.During(status, func() { c.schedule().Run(ctx, visit) })
	})
	if err != nil {
		return err
	}
	sent := reviews.Summary()
	l.showFailures("review", sent)
	return judgeAnswers(l.out, visitors, tallies, sent, used)
}

func judgeAnswers(out io.Writer, visitors []visitor, tallies []tally, sent load.Summary, used usage) error {
	var problems []error
	table := report.NewTable("answers compared", "differ")
	for i, v := range visitors {
		t := &tallies[i]
		table.Row(v.name, report.Count(t.compared), report.Count(t.differ))
		if t.differ > 0 {
			problems = append(problems, fmt.Errorf("%s: %s", v.name, t.firstDifference))
		}
		if t.compared == 0 {
			problems = append(problems, fmt.Errorf("%s: no answer was compared; use more nodes or a longer run", v.name))
		}
	}
	table.Print(out)
	fmt.Fprintf(out, "Of %s reviews sent, %s reached the apiserver.\n", report.Count(sent.Sent), report.Count(used.reviews))
	if sent.Failed > 0 {
		problems = append(problems, fmt.Errorf("reviews went unanswered: %s", report.Failures(sent)))
	}
	if len(problems) == 0 {
		fmt.Fprintln(out, "No answer differs from the apiserver's.")
	}
	return errors.Join(problems...)
}
