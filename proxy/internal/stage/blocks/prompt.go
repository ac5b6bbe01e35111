package blocks

import (
	"maps"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// promptsInARow covers a person's several tries, each of which may repeat discovery.
	promptsInARow = 50
	// promptsReturnAfter is longer than any Retry-After of this stage, so a loop never gets them back.
	promptsReturnAfter = 3 * longestWait
	mostPrompted       = 8192
)

// prompts rations the refusals that a tool shows at once. A script that runs kubectl in a
// loop looks like a person at first, but must end up waiting like any other agent.
type prompts struct {
	now exchange.Clock

	mu      sync.Mutex
	streaks map[exchange.Client]streak
	swept   time.Time
}

// A streak is a client's refusals with no long pause between them.
type streak struct {
	refusals int
	last     time.Time
}

func newPrompts(now exchange.Clock) *prompts {
	return &prompts{now: now, streaks: map[exchange.Client]streak{}}
}

// grant counts a refusal, and reports whether it may be a prompt one.
func (p *prompts) grant(req *exchange.Request) bool {
	if !req.Interactive() || req.Explanation != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if now.Sub(p.swept) > time.Second {
		maps.DeleteFunc(p.streaks, func(_ exchange.Client, s streak) bool { return now.Sub(s.last) > promptsReturnAfter })
		p.swept = now
	}
	s, known := p.streaks[req.Client]
	if !known && len(p.streaks) == mostPrompted {
		return false
	}
	p.streaks[req.Client] = streak{s.refusals + 1, now}
	return s.refusals < promptsInARow
}
