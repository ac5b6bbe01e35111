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
	openAPIAgents, listingAgents = 200, 50
	giveUpAfter                  = time.Second
	// mostLoopsPerSecond bounds an agent whose requests fail at once.
	mostLoopsPerSecond = 20
)

// openAPIStorm is agents that validate against the schema, which they never keep.
func (s OtherStorms) openAPIStorm() otherStorm {
	agents := min(openAPIAgents, s.Nodes)
	return s.loopStorm("openapi", fmt.Sprintf("%d agents loop on GET /openapi/v2", agents), agents, load.List{Path: "/openapi/v2", Gzip: true}, s.patientTimeout())
}

// abandonedStorm is agents whose timeout is too short for what they ask.
func (s OtherStorms) abandonedStorm(name string, table bool) otherStorm {
	agents, list := min(listingAgents, s.Nodes), load.List{Path: "/api/v1/pods", Gzip: true, Table: table}
	who := fmt.Sprintf("%d agents list all %s pods", agents, report.Count(s.Pods))
	if table {
		who += " as a Table"
	}
	patient := s.loopStorm(name, who+", wait for the answer and ask again", agents, list, s.patientTimeout())
	storm := s.loopStorm(name, fmt.Sprintf("%s, give up after %g s and ask again", who, giveUpAfter.Seconds()), agents, list, giveUpAfter)
	patient.countsLists, storm.countsLists, storm.patient = true, true, &patient
	return storm
}

// patientTimeout outlasts the storm.
func (s OtherStorms) patientTimeout() time.Duration { return s.Duration + load.Timeout }

// loopStorm has each agent ask again as soon as it has an answer or has given up.
// Meanwhile it retries as client-go does.
func (s OtherStorms) loopStorm(name, description string, agents int, request load.List, timeout time.Duration) otherStorm {
	return otherStorm{
		name: name, description: description, overrun: load.Timeout,
		prepare: func(ctx context.Context, stage *stormStage) (func(), error) {
			return func() {
				ctx, cancel := context.WithTimeout(ctx, s.patientTimeout())
				defer cancel()
				var looping sync.WaitGroup
				for _, agent := range stage.fleet[:agents] {
					looping.Go(func() {
						load.Loop{Workers: 1, For: s.Duration, MaxPerSecond: mostLoopsPerSecond}.Run(ctx, func() {
							stage.requests.MeasureWithin(ctx, time.Now(), timeout, func(ctx context.Context) error {
								_, err := agent.List(ctx, request)
								return err
							})
						})
					})
				}
				looping.Wait()
			}, nil
		},
	}
}
