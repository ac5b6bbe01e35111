package main

import (
	"time"

	"seawall.dev/seawall/bench/scenario"
)

const (
	defaultNodes    = 500
	maxNodes        = 5000
	defaultPods     = 5000
	maxPods         = 50_000
	defaultBaseline = 10 * time.Second
	// shortBaseline is for scenarios in which no target rests on the idle latency.
	shortBaseline = 5 * time.Second
	stormInterval = 10 * time.Second
	stormDuration = 15 * time.Second
)

// These settings are shared by a scenario's own command and its part of the report.
var (
	stormSetup  = scenario.Setup{Nodes: defaultNodes, Pods: defaultPods, Baseline: defaultBaseline}
	plainRoutes = []string{"direct", "seawall"}

	listStorm = scenario.ListStorm{Setup: stormSetup, Interval: stormInterval, Duration: stormDuration}

	// At these rates the load generator takes less than a quarter of two cores.
	otherStorms = scenario.OtherStorms{
		Setup: stormSetup, Routes: plainRoutes, Duration: stormDuration,
		ObjectKB: 900, GetInterval: 5 * time.Second, FastGetInterval: 2 * time.Second, WriteRate: 500, ChangeRate: 20,
	}

	harm = scenario.Harm{Setup: scenario.Setup{Nodes: 3}, Routes: plainRoutes, StallPods: 2000, Twice: true}

	informers = scenario.Informers{
		Setup: scenario.Setup{Nodes: defaultNodes, Pods: defaultPods, Baseline: shortBaseline}, Services: 300, SyncTimeout: 2 * time.Minute,
	}

	coldReviews = scenario.ColdReviews{Setup: scenario.Setup{Nodes: maxNodes, Baseline: shortBaseline}}

	mirror = scenario.Mirror{
		Setup: scenario.Setup{Nodes: defaultNodes, Pods: defaultPods, Baseline: 20 * time.Second}, Interval: stormInterval,
		StormFor:    time.Minute,
		SyncTimeout: 6 * time.Minute,
		ListsFor:    3 * time.Second,
	}

	// Two cores cannot carry more renewals beside a storm.
	large = scenario.Large{Mirror: scenario.Mirror{
		Setup:    scenario.Setup{Nodes: maxNodes, Renewing: 2000, Pods: 15_000, Baseline: 30 * time.Second},
		Interval: 30 * time.Second, StormFor: 2 * time.Minute, SyncTimeout: 6 * time.Minute, ListsFor: mirror.ListsFor,
	}}
)
