package scenario

import (
	"fmt"
	"testing"
	"time"
)

func TestOnlyListsThatTheApiserverWorksOnAreRunning(t *testing.T) {
	const received = `{"stage":"RequestReceived"}` + "\n"
	at := func(second int) time.Time { return time.Unix(int64(second), 0).UTC() }
	var log []byte
	for _, list := range []struct {
		start, end, code int
		queued           string
	}{{0, 10, 504, ""}, {1, 4, 200, ""}, {2, 9, 429, ""}, {2, 9, 200, "3s"}, {20, 22, 200, ""}, {20, 22, 200, ""}, {20, 22, 200, ""}} {
		log = fmt.Appendf(log, received+`{"stage":"ResponseComplete","requestReceivedTimestamp":%q,"stageTimestamp":%q,`+
			`"responseStatus":{"code":%d},"annotations":{"apiserver.latency.k8s.io/apf-queue-wait":%q}}`+"\n",
			at(list.start).Format(time.RFC3339), at(list.end).Format(time.RFC3339), list.code, list.queued)
	}
	spans, err := spansInAuditLog(log)
	if most := mostAtOnce(spans, at(0), at(15)); err != nil || most != 2 {
		t.Errorf("%d ran at once (%v), want 2", most, err)
	}
	if _, err := spansInAuditLog(append(log, received...)); err == nil {
		t.Error("an unfinished LIST was overlooked")
	}
}
