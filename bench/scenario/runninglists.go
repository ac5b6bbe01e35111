package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"

	"seawall.dev/seawall/bench/seed"
)

// agentsListsRule audits nothing else, so that the log costs other traffic nothing.
var agentsListsRule = fmt.Sprintf(`{level: Metadata, userGroups: [%q], verbs: [list], resources: [{group: "", resources: [pods]}]}`, seed.AccountsGroup(stormNamespace))

type auditEvent struct {
	Stage                                    string
	RequestReceivedTimestamp, StageTimestamp time.Time
	ResponseStatus                           struct{ Code int }
	Annotations                              struct {
		QueueWait string `json:"apiserver.latency.k8s.io/apf-queue-wait"`
	}
}

// A span is the time for which the apiserver worked on a request.
type span struct{ start, end time.Time }

// mostListsRunning reads the audit log, which ends a request when its handler
// returns, however long ago its client hung up. So it first waits for them all.
func (l *lab) mostListsRunning(ctx context.Context, from, until time.Time) (most int, _ error) {
	err := await(ctx, func() error {
		log, err := os.ReadFile(l.cp.APIServers[0].AuditLog)
		if err != nil {
			return err
		}
		spans, err := spansInAuditLog(log)
		most = mostAtOnce(spans, from, until)
		return err
	})
	return most, err
}

// spansInAuditLog leaves out what Priority and Fairness refused, and the time in
// its queues. It fails if a request is unfinished.
func spansInAuditLog(log []byte) (spans []span, _ error) {
	unfinished := 0
	for line := range bytes.Lines(log) {
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		if event.Stage == "RequestReceived" {
			unfinished++
			continue
		}
		unfinished--
		if event.ResponseStatus.Code != http.StatusTooManyRequests {
			queued, _ := time.ParseDuration(event.Annotations.QueueWait) // only a slow request has one
			spans = append(spans, span{event.RequestReceivedTimestamp.Add(queued), event.StageTimestamp})
		}
	}
	if unfinished > 0 {
		return nil, fmt.Errorf("the apiserver is working on %d LISTs", unfinished)
	}
	return spans, nil
}

// mostAtOnce looks at each start between from and until, since only a start raises the count.
func mostAtOnce(spans []span, from, until time.Time) (most int) {
	for _, latest := range spans {
		if latest.start.Before(from) || latest.start.After(until) {
			continue
		}
		running := 0
		for _, other := range spans {
			if !other.start.After(latest.start) && other.end.After(latest.start) {
				running++
			}
		}
		most = max(most, running)
	}
	return most
}
