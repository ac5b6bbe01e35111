package main

import (
	"time"

	"seawall.dev/seawall/bench/scenario"
)

// These settings are shared by a scenario's own command and its part of the report.

func defaultHarm() scenario.Harm {
	return scenario.Harm{
		Setup: scenario.Setup{Nodes: 3}, Routes: scenario.PlainRouteNames(),
		WatchEvents: 300, WatchInterval: time.Second, StallPods: 2000, Twice: true,
	}
}

func defaultListStorm() scenario.ListStorm {
	return scenario.ListStorm{
		Setup: scenario.Setup{Nodes: defaultNodes}, Pods: defaultPods, Interval: stormInterval, Duration: stormDuration, Baseline: defaultBaseline,
	}
}

// At these rates the load generator takes less than a quarter of two cores.
func defaultOtherStorms() scenario.OtherStorms {
	return scenario.OtherStorms{
		Setup: scenario.Setup{Nodes: defaultNodes}, Pods: defaultPods, Duration: stormDuration, Baseline: defaultBaseline,
		ObjectKB: 900, GetInterval: 5 * time.Second, FastGetInterval: 2 * time.Second, WriteRate: 500, ChangeRate: 20,
	}
}

func defaultInformers() scenario.Informers {
	return scenario.Informers{
		Setup: scenario.Setup{Nodes: defaultNodes}, Pods: defaultPods, Services: 300, Baseline: defaultBaseline, SyncTimeout: 2 * time.Minute,
	}
}

func defaultColdReviews() scenario.ColdReviews {
	return scenario.ColdReviews{Setup: scenario.Setup{Nodes: maxNodes}, Baseline: defaultBaseline}
}

func defaultMirror() scenario.Mirror {
	return scenario.Mirror{
		Setup: scenario.Setup{Nodes: defaultNodes}, Pods: defaultPods, Interval: stormInterval,
		StormFor: time.Minute, Baseline: 20 * time.Second,
		WatchFor: 30 * time.Second, ChangeRate: 40,
		SyncTimeout: 6 * time.Minute,
		GrowFor:     20 * time.Second,
	}
}
