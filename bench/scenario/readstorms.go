package scenario

import (
	"context"
	"fmt"
	"sync"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

const (
	largeObject = "rules"

	openAPIAgents, listingAgents = 200, 50
	giveUpAfter                  = time.Second
	// mostLoopsPerSecond bounds an agent whose requests fail at once.
	mostLoopsPerSecond = 20
)

// getStorm asks and retries as client-go does. A GET fails when its agent's next is due.
func (s OtherStorms) getStorm(name string, interval time.Duration) disturbance {
	get := load.List{Path: "/api/v1/namespaces/" + stormNamespace + "/configmaps/" + largeObject, Protobuf: true, Gzip: true}
	return disturbance{
		name: name, duration: s.Duration, overrun: interval,
		description: fmt.Sprintf("%s agents each get a ConfigMap of %d KB every %g s", report.Count(s.Nodes), s.ObjectKB, interval.Seconds()),
		send: func(ctx context.Context, st *stage) {
			load.Schedule{Clients: s.Nodes, Every: interval, For: s.Duration}.Measure(ctx, &st.requests, interval, func(ctx context.Context, turn load.Turn) error {
				_, err := st.agents[turn.Client].List(ctx, get)
				return err
			})
		},
	}
}

// openAPIStorm is agents that validate against the schema, which they never keep.
func (s OtherStorms) openAPIStorm() disturbance {
	agents := min(openAPIAgents, s.Nodes)
	return s.loopStorm("openapi", fmt.Sprintf("%d agents loop on GET /openapi/v2", agents), agents, load.List{Path: "/openapi/v2", Gzip: true}, s.patientTimeout())
}

// abandonedStorm is agents whose timeout is too short for what they ask.
func (s OtherStorms) abandonedStorm(name string, table bool) otherStorm {
	agents, list := min(listingAgents, s.Nodes), load.List{Path: allPodsPath, Gzip: true, Table: table}
	who := fmt.Sprintf("%d agents list all %s pods", agents, report.Count(s.Pods))
	if table {
		who += " as a Table"
	}
	patient := s.loopStorm(name, who+", wait for the answer and ask again", agents, list, s.patientTimeout())
	storm := s.loopStorm(name, fmt.Sprintf("%s, give up after %g s and ask again", who, giveUpAfter.Seconds()), agents, list, giveUpAfter)
	storm.finish = func(ctx context.Context, st *stage) (err error) {
		st.mostLists, err = st.lab.mostListsRunning(ctx, st.began, st.began.Add(s.Duration))
		return err
	}
	patient.finish = storm.finish
	return otherStorm{storm, &patient}
}

// patientTimeout outlasts the storm.
func (s OtherStorms) patientTimeout() time.Duration { return s.Duration + load.Timeout }

// loopStorm has each agent ask again as soon as it has an answer or has given up.
// Meanwhile it retries as client-go does.
func (s OtherStorms) loopStorm(name, description string, agents int, request load.List, timeout time.Duration) disturbance {
	return disturbance{
		name: name, description: description, duration: s.Duration, overrun: load.Timeout,
		send: func(ctx context.Context, st *stage) {
			ctx, cancel := context.WithTimeout(ctx, s.patientTimeout())
			defer cancel()
			var looping sync.WaitGroup
			for _, agent := range st.agents[:agents] {
				looping.Go(func() {
					load.Loop{Workers: 1, For: s.Duration, MaxPerSecond: mostLoopsPerSecond}.Run(ctx, func() {
						st.requests.MeasureWithin(ctx, time.Now(), timeout, func(ctx context.Context) error {
							_, err := agent.List(ctx, request)
							return err
						})
					})
				})
			}
			looping.Wait()
		},
	}
}
