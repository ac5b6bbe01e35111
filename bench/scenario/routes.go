package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// calmCores leaves room for the scrapes that measure it.
	calmCores    = 0.3
	calmInterval = time.Second
	calmTimeout  = 3 * time.Minute
)

// A routePlan is a route that exists only for one run.
type routePlan struct {
	name         string
	viaSeawall   bool
	seawallFlags []string
	program      string     // empty for the checkout's
	replicas     int        // zero for a seawall without etcd
	tuning       *apfTuning // nil for stock Priority and Fairness
}

var (
	stockPlan   = routePlan{name: direct}
	seawallPlan = routePlan{name: throughSeawall, viaSeawall: true}
	mirrorPlan  = seawallPlanWith(mirrorAuto)
)

// PlainRouteNames returns the routes of a scenario that compares only these two.
func PlainRouteNames() []string { return []string{"direct", "seawall"} }

func plainPlans(routes []string) (plans []routePlan) {
	if slices.Contains(routes, "direct") {
		plans = append(plans, stockPlan)
	}
	if slices.Contains(routes, "seawall") {
		plans = append(plans, seawallPlan)
	}
	if slices.Contains(routes, "mirror") {
		plans = append(plans, mirrorPlan)
	}
	return plans
}

func seawallPlanWith(flag string) routePlan {
	return routePlan{name: "with " + flag, viaSeawall: true, seawallFlags: []string{flag}}
}

// earlierPlans is empty unless there is an earlier seawall to compare with.
func (s Setup) earlierPlans() []routePlan {
	if s.Earlier == "" {
		return nil
	}
	return []routePlan{{name: "An earlier seawall, without the mirror", viaSeawall: true, program: s.Earlier}}
}

// onEachRoute returns the results in the order of the plans. The stock route
// runs last, because the apiserver takes longest to recover from it.
func onEachRoute[Result any](ctx context.Context, l *lab, plans []routePlan, run func(route) (Result, error)) ([]Result, error) {
	results := make([]Result, len(plans))
	var protected, stock []int
	for i, plan := range plans {
		if plan.viaSeawall || plan.tuning != nil {
			protected = append(protected, i)
		} else {
			stock = append(stock, i)
		}
	}
	for _, i := range slices.Concat(protected, stock) {
		err := l.onRoute(ctx, plans[i], func(via route) (err error) {
			results[i], err = run(via)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", plans[i].name, err)
		}
	}
	return results, nil
}

func (l *lab) onRoute(ctx context.Context, plan routePlan, run func(route) error) (err error) {
	if err := l.waitUntilCalm(ctx); err != nil {
		return err
	}
	if plan.replicas > 0 {
		return l.onReplicas(ctx, plan, run)
	}
	via := route{Endpoint: l.cp.Direct(), name: plan.name}
	if plan.tuning != nil {
		if err := l.tuneAPF(ctx, *plan.tuning); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, l.restoreAPF(ctx)) }()
	}
	if plan.viaSeawall {
		if via.seawall, err = l.freshSeawall(ctx, plan.program, plan.seawallFlags...); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, via.seawall.Stop()) }()
		via.Endpoint = via.seawall.Endpoint
	}
	return run(via)
}

// waitUntilCalm keeps one run's backlog out of the next run's figures.
func (l *lab) waitUntilCalm(ctx context.Context) error {
	if l.hasty {
		return nil
	}
	deadline := time.Now().Add(calmTimeout)
	for attempt := 0; time.Now().Before(deadline); attempt++ {
		used, err := l.usageDuring(ctx, l.directRoute(), func() { pause(ctx, calmInterval) })
		if err != nil || used.apiserverCPU.Seconds() < calmCores*calmInterval.Seconds() {
			return err
		}
		if attempt == 1 {
			l.progress.Step("Waiting for the apiserver to calm down")
		}
	}
	return fmt.Errorf("the apiserver still uses over %.1f cores after %s without load", calmCores, calmTimeout)
}
