package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The flags of seawall that scenarios turn on.
const (
	shareNodeReviews = "--share-node-reviews"
	shareLists       = "--share-lists"
	mirrorAuto       = "--mirror=auto"
)

// A routePlan describes a route, which exists only for one run.
type routePlan struct {
	name string
	// seawalls is zero for a direct route. Several share an etcd of their own.
	seawalls     int
	seawallFlags []string
	program      string     // empty for the checkout's
	tuning       *apfTuning // nil for stock Priority and Fairness
	// restart kills the apiserver first, and starts it again.
	restart bool
}

var (
	stockPlan   = routePlan{name: "direct"}
	seawallPlan = routePlan{name: "through seawall", seawalls: 1}
	mirrorPlan  = seawallPlanWith(mirrorAuto)
	oneSeatPlan = routePlan{name: "tuned APF, one seat", tuning: &apfTuning{queueLength: culpritQueueLength, oneSeat: true}}
)

func seawallPlanWith(flags ...string) routePlan {
	return routePlan{name: "with " + strings.Join(flags, " "), seawalls: 1, seawallFlags: flags}
}

// RouteNames returns the values of a scenario's Routes.
func RouteNames() []string {
	return []string{"direct", "tuned", "one-seat", "seawall", "shared", "mirror"}
}

var plansByRoute = map[string][]routePlan{
	"direct": {stockPlan},
	// Which tuning does best depends on the storm. One seat is the kindest to the leases.
	"tuned": {
		{name: "tuned APF, no queue", tuning: &apfTuning{}},
		{name: "tuned APF, queue", tuning: &apfTuning{queueLength: culpritQueueLength}},
		oneSeatPlan,
	},
	"one-seat": {oneSeatPlan},
	"seawall":  {seawallPlan},
	"shared":   {seawallPlanWith(shareLists)},
	"mirror":   {mirrorPlan},
}

// plansOf keeps the order of RouteNames, and has each plan once.
func plansOf(routes []string) (plans []routePlan) {
	for _, name := range RouteNames() {
		if slices.Contains(routes, name) {
			plans = append(plans, plansByRoute[name]...)
		}
	}
	return slices.CompactFunc(plans, func(a, b routePlan) bool { return a.name == b.name })
}

var errOnlyDirect = errors.New("--routes must include one through seawall, since that is what the targets judge")

func (p routePlan) withReplicas(count int) routePlan {
	if p.seawalls > 0 && count > 1 {
		p.seawalls, p.name = count, fmt.Sprintf("%s (%d replicas)", p.name, count)
	}
	return p
}

// earlierPlans is empty unless there is an earlier seawall to compare with.
func (s Setup) earlierPlans() []routePlan {
	if s.Earlier == "" {
		return nil
	}
	return []routePlan{{name: "An earlier seawall, without the mirror", seawalls: 1, program: s.Earlier}}
}
