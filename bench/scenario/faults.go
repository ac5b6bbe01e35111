package scenario

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

const (
	// evenWithin is the largest difference between two apiservers, over their mean.
	evenWithin = 0.1
	evenWindow = 5 * time.Second
)

type faultKind string

const (
	kill           faultKind = "Kill"
	freeze         faultKind = "Freeze"
	restart        faultKind = "Restart"
	restartSeawall faultKind = "Restart seawall"
)

var apiserverFaults = []faultKind{kill, freeze, restart}

// A fault is one that has happened.
type fault struct {
	kind faultKind
	name string
	// The requests that started between it and the next, and the writes that it
	// caught on their way.
	reads, writes *load.Recorder
	// For an apiserver that was killed or frozen: its watches, and how long until it
	// got no more requests and had none of them.
	watches                  int
	untilAvoided, untilMoved time.Duration
	gone, needless           int // relists
}

// A saboteur causes faults under traffic.
type saboteur struct {
	*lab
	seawall *controlplane.Seawall
	traffic *traffic
	usual   time.Duration
	choices *rand.Rand
	faults  []fault
	// returned is when an apiserver last became ready.
	returned time.Time
}

// An upstreamState is an apiserver as seawall's metrics show it.
type upstreamState struct {
	ready             bool
	requests, watches int
}

func (s *saboteur) upstreams(ctx context.Context) (states [2]upstreamState, _ error) {
	metrics, err := s.seawall.Metrics(ctx)
	for i := range states {
		of := controlplane.Labels{"upstream": s.cp.APIServers[i].Address()}
		states[i] = upstreamState{
			ready:    metrics.Sum("seawall_upstream_ready", of) == 1,
			requests: int(metrics.Sum("seawall_upstream_requests_total", of)),
			watches:  int(metrics.Sum("seawall_upstream_open_watches", of)),
		}
	}
	return states, err
}

// hold lasts a half to one and a half of the usual time.
func (s *saboteur) hold(ctx context.Context) {
	pause(ctx, s.usual/2+time.Duration(s.choices.Int64N(int64(s.usual))))
}

// awaitWhole waits until both apiservers are in use and every informer watches.
func (s *saboteur) awaitWhole(ctx context.Context) error {
	return await(ctx, func() error {
		states, err := s.upstreams(ctx)
		if err == nil && (!states[0].ready || !states[1].ready || states[0].watches+states[1].watches != len(s.traffic.followers)) {
			return fmt.Errorf("the upstreams are %+v, want both ready with %d watches in all", states, len(s.traffic.followers))
		}
		return err
	})
}

// cause returns once all is whole again. An apiserver's fault strikes server.
func (s *saboteur) cause(ctx context.Context, kind faultKind, server int) error {
	f := fault{kind: kind, name: string(kind)}
	if kind != restartSeawall {
		f.name += fmt.Sprint(" apiserver ", server)
	}
	s.hold(ctx)
	s.Progress.Step(f.name)
	before := s.traffic.relists()
	if err := s.strike(ctx, &f, server); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	s.returned = time.Now()
	if err := s.awaitWhole(ctx); err != nil {
		return fmt.Errorf("after %s: %w", f.name, err)
	}
	after := s.traffic.relists()
	f.gone, f.needless = after.AfterGone-before.AfterGone, len(after.Needless)-len(before.Needless)
	s.faults = append(s.faults, f)
	return nil
}

func (s *saboteur) strike(ctx context.Context, f *fault, server int) error {
	target := s.cp.APIServers[server]
	states, err := s.upstreams(ctx)
	if err != nil {
		return err
	}
	f.watches, f.writes = states[server].watches, recordAfresh(&s.traffic.writes)
	s.traffic.burst(ctx)
	switch f.kind {
	case kill:
		target.Kill()
		if err := s.endure(ctx, f, server); err != nil {
			return err
		}
		return target.Start(ctx)
	case freeze:
		if err := target.Freeze(); err != nil {
			return err
		}
		return errors.Join(s.endure(ctx, f, server), target.Thaw())
	case restart:
		f.reads = recordAfresh(&s.traffic.reads)
		return target.Restart(ctx)
	default:
		f.reads, f.watches = recordAfresh(&s.traffic.reads), len(s.traffic.followers)
		return s.seawall.Restart(ctx)
	}
}

// endure times seawall's reaction to an apiserver that has just stopped answering.
func (s *saboteur) endure(ctx context.Context, f *fault, server int) error {
	f.reads = recordAfresh(&s.traffic.reads)
	start, requests := time.Now(), -1
	observe := func() error {
		states, err := s.upstreams(ctx)
		if err != nil {
			return err
		}
		state := states[server]
		if state.ready || state.requests != requests {
			f.untilAvoided, requests = time.Since(start), state.requests
		}
		if state.ready || state.watches > 0 {
			return fmt.Errorf("its state is %+v", state)
		}
		return nil
	}
	if err := await(ctx, observe); err != nil {
		return err
	}
	f.untilMoved = time.Since(start)
	s.hold(ctx)
	return observe()
}

// A spread is what each apiserver had when the two were first even.
type spread struct {
	after             time.Duration
	window            time.Duration // in which the requests were counted
	requests, watches [2]int
}

// awaitEven counts from the return of the apiserver that was last restarted.
func (s *saboteur) awaitEven(ctx context.Context) (found spread, _ error) {
	s.Progress.Step("Waiting for requests and watches to even out")
	found.window = min(evenWindow, 2*s.usual)
	err := await(ctx, func() error {
		before, beforeErr := s.upstreams(ctx)
		pause(ctx, found.window)
		after, afterErr := s.upstreams(ctx)
		for i := range after {
			found.requests[i], found.watches[i] = after[i].requests-before[i].requests, after[i].watches
		}
		if !even(found.requests) || !even(found.watches) || found.watches[0]+found.watches[1] != len(s.traffic.followers) {
			return errors.Join(beforeErr, afterErr, fmt.Errorf("requests are %v and watches %v", found.requests, found.watches))
		}
		return errors.Join(beforeErr, afterErr)
	})
	found.after = time.Since(s.returned)
	return found, err
}

func even(counts [2]int) bool {
	mean := float64(counts[0]+counts[1]) / 2
	return mean > 0 && math.Abs(float64(counts[0]-counts[1])) <= evenWithin*mean
}
