package outage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/report"
)

const (
	// calmFor spans two renewals of each node's lease.
	calmFor = 20 * time.Second
	// deleteWithin is what the operator may be kept waiting for, with kubectl's start and discovery.
	deleteWithin = 2 * time.Second
)

// A Drill rolls out a new image of the telemetry agents, removes them with kubectl, and restarts every server.
type Drill struct {
	Site
	// Storm is how long every agent has run before they are deleted.
	Storm time.Duration
}

type phase struct {
	name string
	act  func(context.Context) error

	vitals
	ups []time.Duration
}

type removal struct {
	delete kubectlRun
	// named and told count from when the new image was applied, and quiet from the delete.
	named, told, quiet time.Duration
}

// Run fails if a node goes NotReady, a leader changes, the Deployment does not scale, or naming the owner or the delete is slow.
func (d Drill) Run(ctx context.Context, out io.Writer) error {
	return d.run(ctx, out, "", func(s *site) (problems error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		web := &scaler{deployments: s.admin.AppsV1().Deployments(metav1.NamespaceDefault)}
		m, err := startMonitor(ctx, s.admin)
		if err := errors.Join(err, web.create(ctx)); err != nil {
			return err
		}
		var removed removal
		phases := slices.Concat([]*phase{
			{name: "Calm", act: func(ctx context.Context) error { return sleep(ctx, calmFor) }},
			{name: "The storm, and its removal", act: func(ctx context.Context) error { return d.storm(ctx, s, &removed) }},
		}, s.restarts())
		for i, p := range phases {
			s.progress.Step(p.name)
			if err := errors.Join(p.run(ctx, s, m, web), s.Whole()); err != nil {
				phases, problems = phases[:i+1], fmt.Errorf("%s: %w", p.name, err)
				break
			}
		}
		s.print(out, phases, removed)
		if removed.delete.whole > deleteWithin {
			problems = errors.Join(problems, fmt.Errorf("the delete took over %s", deleteWithin))
		}
		if removed.told > namedWithin {
			problems = errors.Join(problems, fmt.Errorf("naming and telling the owner took over %s", namedWithin))
		}
		return problems
	})
}

func (p *phase) run(ctx context.Context, s *site, m *monitor, web *scaler) error {
	var actErr, scaleErr, vitalsErr error
	done := make(chan struct{})
	s.progress.During(func() string {
		return fmt.Sprintf("%d agents, %d LISTs served", s.agents.count(), s.agents.served.Load())
	}, func() {
		defer close(done)
		actErr = p.act(ctx)
	}, func() { p.ups, scaleErr = web.run(ctx, done) })
	p.vitals, vitalsErr = m.take(ctx)
	return errors.Join(actErr, scaleErr, vitalsErr, p.judge())
}

func (d Drill) storm(ctx context.Context, s *site, removed *removal) (err error) {
	agentsAre := func(want int) func(context.Context) error {
		return func(context.Context) error {
			if running := s.agents.count(); running != want {
				return fmt.Errorf("%d agents run, and not %d", running, want)
			}
			return nil
		}
	}
	if err := s.applyEarlierRelease(ctx); err != nil {
		return err
	}
	if _, err := persist(ctx, agentsAre(d.Nodes)); err != nil {
		return err
	}
	if _, err := s.kubectl(ctx, "apply", "-f", s.telemetryFile); err != nil {
		return err
	}
	if !d.Bypass {
		if removed.named, removed.told, err = s.awaitOwner(ctx); err != nil {
			return err
		}
	}
	if _, err := persist(ctx, agentsAre(d.Nodes)); err != nil {
		return err
	}
	if err := sleep(ctx, d.Storm); err != nil {
		return err
	}
	if removed.delete, err = s.kubectl(ctx, "-n", "telemetry", "delete", "daemonset", "agent"); err != nil {
		return err
	}
	removed.quiet, err = persist(ctx, agentsAre(0))
	return err
}

func (s *site) restarts() (phases []*phase) {
	add := func(name string, restart func(context.Context) error) {
		phases = append(phases, &phase{name: name + " restarts", act: func(ctx context.Context) error {
			return errors.Join(restart(ctx), sleep(ctx, calmFor/2))
		}})
	}
	for i, seawall := range s.Seawalls {
		add(fmt.Sprint("Seawall ", i+1), seawall.Restart)
	}
	for i, server := range s.APIServers {
		add(fmt.Sprint("Apiserver ", i+1), server.Restart)
	}
	return append(phases, &phase{name: "Afterwards", act: func(ctx context.Context) error { return sleep(ctx, calmFor) }})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

func (s *site) print(out io.Writer, phases []*phase, removed removal) {
	table := report.NewTable("nodes NotReady", "leader changes", "longest gap: node lease", "leader lease", "scale-ups", "slowest")
	for _, p := range phases {
		table.Row(p.name, report.Count(p.notReady), report.Count(p.leaderChanges), report.Duration(p.nodeGap), report.Duration(p.leaderGap),
			report.Count(len(p.ups)), report.Duration(slices.Max(append(p.ups, 0))))
	}
	table.Print(out)
	served := int(s.agents.served.Load())
	totals := report.NewTable("the storm")
	if removed.named > 0 {
		totals.Row("Until top named the DaemonSet and its new image", report.Duration(removed.named))
		totals.Row("Until kubectl describe showed the remedy", report.Duration(removed.told))
	}
	totals.Row("kubectl delete daemonset", report.Duration(removed.delete.whole))
	totals.Row("Of that, until kubectl had started", report.Duration(removed.delete.starting))
	totals.Row("Then until every agent had stopped", report.Duration(removed.quiet))
	totals.Row("LISTs served", report.Share(served, served+int(s.agents.failed.Load())))
	totals.Row("Of those, from memory", report.Share(int(s.agents.mirrored.Load()), served))
	totals.Print(out)
}
