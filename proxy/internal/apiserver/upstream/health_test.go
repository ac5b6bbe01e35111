package upstream

import (
	"errors"
	"math"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

var errSlow = errors.New("no answer in time")

func (s *Set) picks100(route Route) map[string]int {
	got := map[string]int{}
	for range 100 {
		if u, err := s.pick(&route, nil); err == nil {
			got[u.name]++
		}
	}
	return got
}

func at(level exchange.Level) Route { return Route{Group: exchange.DefaultGroup, Level: level} }

func TestWhenTheLastUpstreamIsStillUsed(t *testing.T) {
	for name, tt := range map[string]struct {
		failures []error
		used     bool
	}{
		"slow":                        {[]error{errSlow, errSlow}, true},
		"out of descriptors":          {[]error{syscall.EMFILE}, true},
		"refusing seawall's identity": {[]error{errSlow, errNoVerdict}, true},
		"down":                        {[]error{syscall.ECONNREFUSED}, false},
		"starting":                    {[]error{syscall.ECONNREFUSED, errNoVerdict, errSlow}, false},
		"never done starting":         {[]error{syscall.ECONNREFUSED, errSlow, errSlow, errSlow, errSlow}, true},
		"starting along with seawall": {[]error{errForbidden}, false},
		"a seawall":                   {[]error{errLoop}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := setOf(t, nil, group(t, exchange.DefaultGroup, "", "https://a"))
			for _, failure := range tt.failures {
				time.Sleep(longestStart / 3)
				s.judge(s.All()[0], failure)
			}
			unhindered := s.picks100(Route{Group: exchange.DefaultGroup, Unhindered: true})["a"] > 0
			if used := s.picks100(at(exchange.People))["a"] > 0; used != tt.used || unhindered == (name == "a seawall") {
				t.Errorf("%s: used is %v, and by break-glass %v", name, used, unhindered)
			}
		})
	}
}

func TestFallbackIsExplicit(t *testing.T) {
	s := setOf(t, nil, group(t, exchange.DefaultGroup, "", "https://a"), group(t, "reserved", exchange.DefaultGroup, "https://r"))
	general, reserved := s.All()[0], s.All()[1]
	s.judge(reserved, errSlow)
	if got := s.picks100(Route{Group: "reserved"}); got["a"] != 100 || s.Serving("reserved") != exchange.DefaultGroup {
		t.Errorf("with its own unwell, the reserved group's requests go to %v", got)
	}
	s.judge(reserved, nil)
	s.judge(general, syscall.ECONNREFUSED)
	if got := s.picks100(at(exchange.Workloads)); len(got) > 0 || s.Serving(exchange.DefaultGroup) != exchange.DefaultGroup {
		t.Errorf("a group with no fallback reaches %v", got)
	}
}

func TestAReturningUpstreamGetsHeartbeatsAndPeopleFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := setOf(t, nil, group(t, exchange.DefaultGroup, "", "https://a"))
		u := s.All()[0]
		s.judge(u, errSlow)
		if s.judge(u, nil); s.picks100(at(exchange.Lowest))["a"] != 100 {
			t.Error("the only upstream is paced for having been slow")
		}
		s.judge(u, syscall.ECONNREFUSED)
		s.judge(u, nil)
		for level, want := range map[exchange.Level]int{exchange.Heartbeats: 100, exchange.People: 100, exchange.Workloads: 25, exchange.Lowest: 5} {
			if got := s.picks100(at(level))["a"]; got != want {
				t.Errorf("at first, %d of %s pass, want %d", got, level, want)
			}
		}
		if time.Sleep(s.config.Ramp / rampDoublings); s.picks100(at(exchange.Workloads))["a"] != 50 {
			t.Error("the rate has not doubled")
		}
		if time.Sleep(s.config.Ramp); s.picks100(at(exchange.Lowest))["a"] != 100 {
			t.Error("the ramp has not ended")
		}
	})
}

func TestWatchesAreSurplusOnlyOnceThereIsABetterPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := setOf(t, nil, group(t, exchange.DefaultGroup, "", "https://a", "https://b"))
		a, b := s.All()[0], s.All()[1]
		a.watches.Store(200)
		for i, step := range []struct {
			then func()
			wait time.Duration
			want int
		}{
			{func() { s.judge(b, syscall.ECONNREFUSED) }, time.Hour, 0},
			{func() { s.judge(b, nil) }, time.Minute - time.Second, 0},
			{func() {}, time.Second, 98},
			{func() { s.judge(a, errSlow) }, time.Second, 0},
			{func() {}, briefLapse, math.MaxInt},
			{func() { s.judge(b, errSlow) }, 0, 0},
		} {
			step.then()
			if time.Sleep(step.wait); s.Surplus(time.Minute)[a.Host] != step.want {
				t.Errorf("step %d: %v, want %d", i, s.Surplus(time.Minute), step.want)
			}
		}
	})
}

func TestLosingAnUpstreamFailsNothingWhileTheOtherRamps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := setOf(t, nil, group(t, exchange.DefaultGroup, "", "https://a", "https://b"))
		a, b := s.All()[0], s.All()[1]
		s.judge(a, syscall.ECONNREFUSED)
		if s.judge(a, nil); s.picks100(at(exchange.Workloads))["a"] != 25 {
			t.Error("it is not paced beside another")
		}
		if s.judge(b, syscall.ECONNREFUSED); s.picks100(at(exchange.Workloads))["a"] != 100 {
			t.Error("it refuses once the other is lost")
		}
	})
}
