package blocks

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const kubectl = "kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1"

func (e *Enforcer) answer(caller *exchange.Caller, userAgent string) http.Header {
	req := stagetest.Request(caller, list)
	req.Header.Set("User-Agent", userAgent)
	return stagetest.Serve(chain.Stage{Name: "blocks", Check: e.Check}.Wrap(stagetest.Answer(http.StatusOK)), req).Header()
}

func TestOnlyAPersonsToolIsNotToldToRetry(t *testing.T) {
	const reason = "it \"lists\"\r\nSet-Cookie: all\x1b[2J pods"
	block := store.Block{Target: store.Target{Kind: store.User, Name: "*"}, Expires: time.Now().Add(time.Hour)}
	block.Change.Reason = reason
	for _, state := range []store.State{{Blocks: []store.Block{block}}, {Lockdown: store.Lockdown{Reason: reason}}} {
		e := enforcing(t, state)
		for userAgent, prompt := range map[string]bool{
			kubectl: true, "kubectl.exe/v1.31.0": true, "Helm/4.2.0": true, "helm-controller/v1": false, "OpenAPI-Generator/35.0.0/python": false, "": false,
		} {
			header := e.answer(agent, userAgent)
			warned := strings.HasSuffix(header.Get("Warning"), `it \"lists\" Set-Cookie: all [2J pods"`)
			if warned != prompt || (header.Get("Retry-After") == "") != prompt {
				t.Errorf("%q got %v", userAgent, header)
			}
		}
	}
}

func TestALoopOfKubectlEndsUpWaitingLikeAnyAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, prompted := blocking(t, store.User, "*", false), 0
		for start := time.Now(); time.Since(start) < 30*time.Minute; {
			seconds, err := strconv.Atoi(e.answer(agent, kubectl).Get("Retry-After"))
			if err != nil {
				prompted++
			}
			time.Sleep(time.Duration(seconds)*time.Second + 100*time.Millisecond)
		}
		if prompted != promptsInARow {
			t.Errorf("%d refusals had no Retry-After, want %d", prompted, promptsInARow)
		}
		if time.Sleep(promptsReturnAfter); e.answer(agent, kubectl).Get("Retry-After") != "" {
			t.Error("after a pause, a person is still kept waiting")
		}
	})
}

func TestAFleetLargerThanTheTableGetsNoMorePrompts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := blocking(t, store.User, "*", false)
		for i := range mostPrompted {
			e.answer(stagetest.Pod("telemetry", "agent", strconv.Itoa(i)), kubectl)
		}
		if e.answer(agent, kubectl).Get("Retry-After") == "" || len(e.prompts.streaks) != mostPrompted {
			t.Errorf("one more was prompted, or is among %d streaks", len(e.prompts.streaks))
		}
	})
}
