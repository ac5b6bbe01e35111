package service

import (
	"testing"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestASubscriberThatFallsBehindIsDroppedAlone(t *testing.T) {
	var events Events
	slow, _, _ := events.subscribe()
	quick, _, _ := events.subscribe()
	for range maxBacklog + 10 {
		events.Publish(new(policyv1.WatchEventsResponse))
		if _, open := <-quick; !open {
			t.Fatal("the quick subscriber was dropped")
		}
	}
	got := 0
	for range slow {
		got++
	}
	if got != maxBacklog {
		t.Errorf("the slow subscriber got %d events before its end, want %d", got, maxBacklog)
	}
}
