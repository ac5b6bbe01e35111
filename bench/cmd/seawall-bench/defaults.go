package main

import (
	"time"

	"seawall.dev/seawall/bench/scenario"
)

// These settings are shared by a scenario's own command and its part of the report.

func defaultHarm() scenario.Harm {
	return scenario.Harm{
		Setup: scenario.Setup{Nodes: 3}, Cases: scenario.HarmCaseNames(), Routes: scenario.PlainRouteNames(),
		WatchEvents: 300, WatchInterval: time.Second,
	}
}
