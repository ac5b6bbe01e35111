package e2e

import (
	"bufio"
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type event = policyv1.WatchEventsResponse

func TestEventsShowChangesAndStorms(t *testing.T) {
	s := startSeawall(t, shared)
	operator := newCLI(s)
	events := followEvents(t, operator)

	operator.run(t, "block user exporter --for 1s --reason a-moment")
	events.waitFor(t, "the block", func(e *event) bool { return e.GetChange().GetReason() == "a-moment" })
	workload, fleet := newFleet(t, s)
	list := get(configMapsPath(heavyCollection(t)))
	events.waitFor(t, "its expiry", func(e *event) bool { return e.GetBlockExpired().GetTarget().GetName() == "exporter" })

	operator.apply(t, "storms: {quietTime: 1s, minCostPerSecond: "+modestStorm+"}")
	t.Run("while it lasts", func(t *testing.T) {
		pollUntilDone(t, fleet, list)
		events.waitFor(t, "a storm", func(e *event) bool { return e.GetStormStarted().GetWorkload() == workload.user })
	})
	events.waitFor(t, "its end", func(e *event) bool { return e.GetStormEnded().GetWorkload() == workload.user })
}

// eventLines are what "seawall events" prints, until patience runs out.
type eventLines <-chan string

func followEvents(t *testing.T, c cli) eventLines {
	t.Helper()
	cmd := c.command(t, "events -o json")
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	t.Cleanup(func() {
		for line := range lines { // the test's context has killed it
			t.Log("unread event:", line)
		}
		_ = cmd.Wait()
	})
	// Only an event shows that it has subscribed.
	eventually(t, func() error {
		c.run(t, "cache flush")
		select {
		case <-lines:
			return nil
		default:
			return errors.New("no event has arrived")
		}
	})
	return lines
}

func (lines eventLines) waitFor(t *testing.T, what string, matches func(*event) bool) {
	t.Helper()
	for line := range lines {
		e := new(event)
		if check(t, protojson.Unmarshal([]byte(line), e)); matches(e) {
			return
		}
	}
	t.Fatalf("the events ended without %s", what)
}
