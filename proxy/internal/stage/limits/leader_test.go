package limits

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	leases = " /apis/coordination.k8s.io/v1/namespaces/a/leases"
	read   = "GET" + leases + "/leader"
	renew  = "PUT" + leases + "/leader"
)

func pod(name string) *exchange.Caller { return stagetest.Pod("a", "operator", name) }

// promoted sends a request that the apiserver answers with code, unless that is zero.
func (p *promoter) promoted(caller *exchange.Caller, line string, code int) bool {
	req := stagetest.Request(caller, line)
	stagetest.Serve(chain.Stage{Name: "limits", Note: p.promote}.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
		req.Sending()
		if code != 0 {
			req.Responded(&http.Response{StatusCode: code})
		}
	}), req)
	return req.Level == exchange.Heartbeats
}

// during calls step ten times a second, and sums what it returns.
func during(duration time.Duration, step func(tick int) int) (sum int) {
	const pause = 100 * time.Millisecond
	for tick := range int(duration / pause) {
		sum += step(tick)
		time.Sleep(pause)
	}
	return sum
}

func count(n int, promoted func(i int) bool) (sum int) {
	for i := range n {
		if promoted(i) {
			sum++
		}
	}
	return sum
}

func TestWhatIsPromoted(t *testing.T) {
	for name, tt := range map[string]struct {
		line   string
		change func(*exchange.Request)
		want   bool
	}{
		"a get":              {read, nil, true},
		"an update":          {renew, nil, true},
		"a patch":            {"PATCH" + leases + "/leader", nil, true},
		"a create":           {"POST" + leases, nil, true},
		"a person's":         {renew, func(r *exchange.Request) { r.CallerLevel = exchange.People }, true},
		"a list":             {"GET" + leases + "?fieldSelector=metadata.name=leader", nil, false},
		"a watch":            {"GET" + leases + "?watch=1", nil, false},
		"a delete":           {"DELETE" + leases + "/leader", nil, false},
		"another group's":    {"PUT /apis/example.com/v1/namespaces/a/leases/leader", nil, false},
		"a large body":       {renew, func(r *exchange.Request) { r.ContentLength = maxBody + 1 }, false},
		"an unsized body":    {renew, func(r *exchange.Request) { r.ContentLength = -1 }, false},
		"an impersonated":    {renew, func(r *exchange.Request) { r.Header.Set("Impersonate-User", "u") }, false},
		"the lowest level's": {renew, func(r *exchange.Request) { r.CallerLevel = exchange.Lowest }, false},
		"break-glass":        {renew, func(r *exchange.Request) { r.CallerLevel = exchange.BreakGlass }, false},
	} {
		req := stagetest.Request(pod("p"), tt.line)
		if tt.change != nil {
			tt.change(req)
		}
		was := req.CallerLevel
		newPromoter(8, time.Now).promote(req)
		if got := req.Level == exchange.Heartbeats; got != tt.want || req.CallerLevel != was {
			t.Errorf("%s: the level is %v, and the caller's %v", name, req.Level, req.CallerLevel)
		}
	}
}

func TestTheLeaderAlwaysPasses(t *testing.T) {
	for name, others := range map[string]func(p *promoter, i int){
		"standbys":           func(p *promoter, i int) { p.promoted(pod(fmt.Sprint(i)), read, http.StatusOK) },
		"rivals that lose":   func(p *promoter, i int) { p.promoted(pod(fmt.Sprint(i)), renew, http.StatusConflict) },
		"rivals' dry runs":   func(p *promoter, i int) { p.promoted(pod(fmt.Sprint(i)), renew+"?dryRun=All", http.StatusOK) },
		"its own other ones": func(p *promoter, i int) { p.promoted(pod("leader"), fmt.Sprint(renew, i), http.StatusOK) },
		"its own forbidden":  func(p *promoter, i int) { p.promoted(pod("leader"), fmt.Sprint(renew, i), http.StatusForbidden) },
		"neighbours' standbys": func(p *promoter, i int) {
			p.promoted(stagetest.Pod("a", fmt.Sprint("n", i), "p"), read, http.StatusOK)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPromoter(1024, time.Now)
			p.promoted(pod("leader"), renew, http.StatusOK)
			late := during(ratesLifetime+time.Minute, func(tick int) int {
				for i := 0; i < 12 && tick%3000 < 200; i++ { // for 20 s in every 5 minutes
					others(p, (12*tick+i)%300)
				}
				if tick%10 == 0 && (!p.promoted(pod("leader"), read, http.StatusOK) || !p.promoted(pod("leader"), renew, http.StatusOK)) {
					return 1
				}
				return 0
			})
			if late > 0 {
				t.Errorf("beside %s, %d renewals were not promoted", name, late)
			}
		})
	}
}

func TestTheReserveFollowsTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPromoter(8, time.Now)
		readsAmongStandbys := func(name string) bool {
			count(300, func(i int) bool { return p.promoted(pod(fmt.Sprint(i)), read, http.StatusOK) })
			return p.promoted(pod(name), read, http.StatusOK)
		}
		if readsAmongStandbys("first") || !p.promoted(pod("first"), renew, http.StatusOK) || !readsAmongStandbys("first") {
			t.Error("an unknown leader's write must pass the standbys, and earn it the reserve")
		}
		p.promoted(pod("second"), renew, http.StatusOK)
		if readsAmongStandbys("first") || !readsAmongStandbys("second") {
			t.Error("the reserve did not pass to the new holder")
		}
		time.Sleep(heldFor + time.Second)
		if readsAmongStandbys("second") {
			t.Error("the reserve outlived the lease")
		}
	})
}

func TestAbuseGainsLittle(t *testing.T) {
	const seconds = 40
	account := func(i int) *exchange.Caller { return stagetest.Pod("a", fmt.Sprint("n", i), "p") }
	for name, tt := range map[string]struct {
		send func(p *promoter, i int) bool
		most int
	}{
		"one lease": {func(p *promoter, _ int) bool { return p.promoted(pod("p"), renew, http.StatusOK) },
			seconds*(holderRate+openRate) + holderBurst + openBurst},
		"many leases and pods": {func(p *promoter, i int) bool {
			return p.promoted(pod(fmt.Sprint(i)), fmt.Sprint(renew, i), http.StatusOK)
		}, seconds*(maxHeld*holderRate+openRate) + maxHeld*holderBurst + openBurst},
		"many accounts": {func(p *promoter, i int) bool { return p.promoted(account(i), renew, http.StatusOK) },
			seconds*namespaceRate + namespaceBurst},
		"no rights": {func(p *promoter, _ int) bool { return p.promoted(pod("p"), renew, http.StatusForbidden) }, seconds / 3},
		"no wait":   {func(p *promoter, _ int) bool { return p.promoted(pod("p"), renew, 0) }, seconds / 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPromoter(1024, time.Now)
			got := during(seconds*time.Second, func(int) int { return count(20, func(i int) bool { return tt.send(p, i) }) })
			if got > tt.most || got < tt.most/2 {
				t.Errorf("%s: %d were promoted, want nearly %d", name, got, tt.most)
			}
		})
	}
}

func TestCallersWithoutRightsSpendOnlyTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPromoter(1024, time.Now)
		count(2*namespaceBurst, func(i int) bool {
			return p.promoted(stagetest.Pod("a", fmt.Sprint("n", i), "p"), renew, []int{http.StatusForbidden, http.StatusBadRequest}[i%2])
		})
		if got := count(2*openBurst, func(int) bool { return p.promoted(pod("p"), read, http.StatusOK) }); got != openBurst {
			t.Errorf("their neighbour had %d promoted, want %d", got, openBurst)
		}
	})
}

func TestAnExplanationSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPromoter(8, time.Now)
		p.promoted(pod("p"), read, http.StatusOK)
		if got := count(100, func(int) bool {
			req := stagetest.Request(pod("p"), read)
			req.Explanation = new(exchange.Explanation)
			p.promote(req)
			return req.Level == exchange.Heartbeats && req.Explanation.LevelReason != ""
		}); got != 100 {
			t.Errorf("%d of 100 rehearsals were promoted", got)
		}
	})
}

func TestASmallPatchOfALargeLeaseIsNoHeartbeat(t *testing.T) {
	req := stagetest.Priced(pod("p"), renew, exchange.HeavyCost)
	if newPromoter(8, time.Now).promote(req); req.Level != req.CallerLevel {
		t.Errorf("its level is %s", req.Level)
	}
}
