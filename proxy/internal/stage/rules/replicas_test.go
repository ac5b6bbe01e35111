package rules

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/replica"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// A replicaSet has its replicas report in turn, each at its own moment.
type replicaSet struct {
	replicas []*rig
	reports  [][]replica.Spending
	apart    bool
}

const step = 10 * time.Millisecond

func newReplicaSet(t *testing.T, limit string) *replicaSet {
	f := &replicaSet{reports: make([][]replica.Spending, 3)}
	for range f.reports {
		f.replicas = append(f.replicas, newRig(t).rules("{name: r, match: {}, limit: {"+limit+"}}"))
	}
	f.run(time.Second, 0, 0, 0)
	return f
}

// run sends each replica so many requests a second, and counts those admitted.
func (f *replicaSet) run(duration time.Duration, rates ...int) (admitted int) {
	const perSecond, perReport = int(time.Second / step), int(replica.ReportInterval / step)
	for n := range int(duration / step) {
		for i, r := range f.replicas {
			for range (n+1)*rates[i]/perSecond - n*rates[i]/perSecond {
				if r.send(stagetest.Request(agent, "GET /api")) == http.StatusOK {
					admitted++
				}
			}
			if n%perReport == 17*i {
				f.report(i)
			}
		}
		time.Sleep(step)
	}
	return admitted
}

func (f *replicaSet) report(from int) {
	if f.apart {
		f.replicas[from].Report(nil, len(f.replicas)-1)
		return
	}
	var peers []Peer
	for i, report := range f.reports {
		if i != from {
			peers = append(peers, Peer{Spendings: report, First: i < from})
		}
	}
	sent, _ := json.Marshal(f.replicas[from].Report(peers, 0))
	f.reports[from] = nil
	_ = json.Unmarshal(sent, &f.reports[from])
	for i, r := range f.replicas {
		if i != from {
			r.Hear(f.reports[from], false)
		}
	}
}

func TestALimitHoldsAcrossReplicas(t *testing.T) {
	for _, tt := range []struct {
		limit string
		rates []int
		want  float64
	}{
		{"per: rule, requests: 50, every: 1s", []int{200, 40, 5}, 550},
		{"per: workload, requests: 50, every: 1s", []int{5, 0, 200}, 550},
		{"per: rule, requests: 50, every: 1s", []int{20, 10, 5}, 350},
		{"per: rule, requests: 300, every: 1m", []int{200, 100, 50}, 350},
		{"per: rule, requests: 5, every: 10m", []int{50, 50, 50}, 5},
		{"per: rule, requests: 5, every: 10m", []int{0, 0, 50}, 5},
		{"per: client, requests: 20, every: 1s", []int{100, 10, 0}, 220},
	} {
		t.Run(fmt.Sprint(tt), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := newReplicaSet(t, tt.limit).run(10*time.Second, tt.rates...); math.Abs(float64(got)-tt.want) > tt.want/10 {
					t.Errorf("%d were admitted in 10 s", got)
				}
			})
		})
	}
}

func TestReplicasThatCannotHearEachOtherKeepToTheirPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newReplicaSet(t, "per: rule, requests: 30, every: 1s")
		f.apart = true
		f.run(time.Second, 0, 0, 0)
		if got := f.run(10*time.Second, 100, 100, 100); got < 300 || got > 363 {
			t.Errorf("%d were admitted in 10 s, want about 330", got)
		}
	})
}

func TestARestartDoesNotRefillABudgetThatReplicasShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = "per: rule, requests: 5, every: 10h"
		f := newReplicaSet(t, limit)
		f.run(10*time.Second, 10, 0, 0)
		f.run(time.Minute, 0, 0, 0)
		f.replicas[0] = newReplicaSet(t, limit).replicas[0]
		f.run(time.Second, 0, 0, 0)
		if got := f.run(5*time.Second, 10, 10, 10); got != 0 {
			t.Errorf("%d more were admitted", got)
		}
	})
}
