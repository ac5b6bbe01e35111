package limits

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestImpersonatedUsersShareOneRateFairly(t *testing.T) {
	const perSecond, burst, seconds = 200, 400, 30
	const total = seconds*perSecond + burst
	type user struct {
		name      string // "*" is a new one each time, and "" the proxy itself
		perSecond int
		refused   bool
	}
	for name, users := range map[string][]user{
		"one loops":          {{"a", 1000, true}, {"b", 5, false}, {"", 5, false}},
		"one loops, one big": {{"a", 1000, true}, {"b", 50, false}},
		"several loop":       {{"a", 1000, true}, {"b", 500, true}, {"c", 250, true}, {"d", 10, false}},
		"made-up names":      {{"*", 1000, true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, req := newRates(perSecond, burst, 16, time.Now), stagetest.Request(stagetest.Pod("access", "proxy", "p"), "GET /api")
			admitted, refused := 0, map[string]bool{}
			for ms := range seconds * 1000 {
				for _, u := range users {
					if ms%(1000/u.perSecond) != 0 {
						continue
					}
					req.Header.Set("Impersonate-User", u.name)
					if u.name == "*" {
						req.Header.Set("Impersonate-User", fmt.Sprint(ms))
					}
					if l.take(req) == nil {
						admitted++
					} else {
						refused[u.name] = true
					}
				}
				time.Sleep(time.Millisecond)
			}
			for _, u := range users {
				if refused[u.name] != u.refused {
					t.Errorf("%s: %+v was refused: %v", name, u, refused[u.name])
				}
			}
			if admitted > total || admitted < total-burst/2 {
				t.Errorf("%s: %d were admitted, want nearly %d", name, admitted, total)
			}
		})
	}
}

func TestALoneImpersonatedUserGetsTheRateOfAnyBucket(t *testing.T) {
	for _, burst := range []int{1, 2, 5, 400} {
		synctest.Test(t, func(t *testing.T) {
			l, req := newRates(10, burst, 16, time.Now), stagetest.Request(stagetest.User("admin"), "GET /api")
			req.Header.Set("Impersonate-User", "a")
			for i := range 1000 {
				if refusal := l.take(req); refusal != nil {
					t.Fatalf("with a burst of %d, request %d got: %s", burst, i, refusal.Message)
				}
				time.Sleep(101 * time.Millisecond)
			}
		})
	}
}
