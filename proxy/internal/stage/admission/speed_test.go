package admission

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/util/flowcontrol/fairqueuing"
	"k8s.io/apiserver/pkg/util/flowcontrol/fairqueuing/eventclock"
	"k8s.io/apiserver/pkg/util/flowcontrol/fairqueuing/queueset"
	"k8s.io/apiserver/pkg/util/flowcontrol/metrics"
	"k8s.io/apiserver/pkg/util/flowcontrol/request"

	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func admissions(tb testing.TB) func() {
	registry := prometheus.NewRegistry()
	c := New(Config{Window: window.New(window.Config{AllowedDelay: allowedDelay, Queue: queue, Now: time.Now}, registry)}, registry)
	req := stagetest.Request(agent(0), onePod)
	return func() {
		seat, refusal := c.take(req, c.claimOf(req))
		if refusal != nil {
			tb.Fatal(refusal)
		}
		seat.Release()
	}
}

// queuesetAdmissions has the queues and gauges of the apiserver's level for
// service accounts.
func queuesetAdmissions(b *testing.B) func() {
	metrics.Register()
	clock, level := eventclock.Real{}, []string{"workload-low"}
	completer, err := queueset.NewQueueSetFactory(clock).BeginConstruction(
		fairqueuing.QueuingConfig{Name: level[0], DesiredNumQueues: 128, QueueLengthLimit: 50, HandSize: 6},
		metrics.RatioedGaugeVecPhasedElementPair(metrics.PriorityLevelConcurrencyGaugeVec, 1, 1, level),
		metrics.PriorityLevelExecutionSeatsGaugeVec.NewForLabelValuesSafe(0, 1, level),
		metrics.NewUnionGauge(fairqueuing.NewNamedIntegrator(clock, level[0]), metrics.ApiserverSeatDemands.NewForLabelValuesSafe(0, 1, level)))
	if err != nil {
		b.Fatal(err)
	}
	queues, work := completer.Complete(fairqueuing.DispatchingConfig{ConcurrencyLimit: 100, ConcurrencyDenominator: 100}), &request.WorkEstimate{InitialSeats: 1}
	return func() {
		seat, _ := queues.StartRequest(b.Context(), work, 1, "agent", "service-accounts", nil, nil, nil)
		if seat == nil {
			b.Fatal("queueset refused a request")
		}
		seat.Finish(func() {})
	}
}

func BenchmarkUncontended(b *testing.B) {
	stagetest.Against(b, "queueset", admissions(b), queuesetAdmissions(b))
}

func TestUncontendedAdmissionAllocatesOnlyItsSeat(t *testing.T) {
	if allocations := testing.AllocsPerRun(1000, admissions(t)); allocations > 1 {
		t.Errorf("an admission makes %v allocations", allocations)
	}
}
