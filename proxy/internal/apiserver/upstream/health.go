package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	probeInterval    = time.Second
	probeTimeout     = 3 * time.Second
	leastProbePause  = 250 * time.Millisecond
	longestStart     = 30 * time.Second
	mostOfProbeReply = 64 << 10

	// An upstream is silent if it sends no byte on any connection, which an
	// overloaded one does not manage. Its short requests are then cut off at once,
	// so that reads move to another, and later its watches.
	silentWithStandIn = 10 * time.Second
	silentAlone       = 20 * time.Second
)

var (
	errLoop = errors.New("it leads back to a seawall; give the apiservers' own addresses")
	// A refused probe may mean that seawall's credentials are bad, or that the
	// apiserver has yet to load RBAC.
	errNoVerdict = errors.New("it refused seawall's health probe")
	errForbidden = fmt.Errorf("%w as forbidden", errNoVerdict)
	errFailing   = errors.New("/readyz failed")
)

func (s *Set) watchHealth(ctx context.Context, u *Upstream) {
	for {
		err := s.probe(ctx, u)
		if ctx.Err() != nil {
			return
		}
		s.judge(u, err)
		s.cutIfSilent(u, err)
		if !u.Ready() {
			u.probeNow()
		}
		time.Sleep(leastProbePause)
		select {
		case <-ctx.Done():
		case <-u.wake:
		case <-time.After(probeInterval - leastProbePause):
		}
	}
}

func (s *Set) probe(ctx context.Context, u *Upstream) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+u.Host+"/readyz", nil)
	if err != nil {
		return err
	}
	r.Header[exchange.HopHeader] = hop
	response, err := s.transportsOf(u).probes.RoundTrip(r)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("/readyz gave no answer in %v", probeTimeout)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, mostOfProbeReply) // lets the connection be reused
	switch {
	case response.StatusCode == http.StatusOK:
		s.transportSecurity.Store(new(response.Header.Get("Strict-Transport-Security")))
		return nil
	case response.StatusCode == http.StatusLoopDetected:
		return errLoop
	case response.StatusCode == http.StatusForbidden:
		return errForbidden
	case response.StatusCode < http.StatusInternalServerError:
		return errNoVerdict
	default:
		return fmt.Errorf("%w with %d", errFailing, response.StatusCode)
	}
}

// TransportSecurity returns the header Strict-Transport-Security of the last upstream that was ready.
func (s *Set) TransportSecurity() string {
	if value := s.transportSecurity.Load(); value != nil {
		return *value
	}
	return ""
}

// after returns the state that follows a probe or a dial.
func (h *health) after(failure error) state {
	switch {
	case failure == nil:
		return ready
	case errors.Is(failure, errLoop):
		return looped
	case errors.Is(failure, syscall.ECONNREFUSED), errors.Is(failure, syscall.EHOSTUNREACH), errors.Is(failure, syscall.ENETUNREACH):
		return down
	case h.unprobed && (errors.Is(failure, errForbidden) || errors.Is(failure, errFailing)):
		return starting
	// One check that never passes must not keep everyone out for good.
	case h.state == down, h.state == starting && time.Since(h.since) < longestStart:
		return starting
	case errors.Is(failure, errNoVerdict):
		return ready
	default:
		return unwell
	}
}

func (s *Set) judge(u *Upstream, failure error) {
	u.judging.Lock()
	defer u.judging.Unlock()
	old := u.health.Load()
	next := &health{state: old.after(failure), since: old.since}
	if next.state != old.state {
		next.since = time.Now()
	}
	if next.state != ready {
		next.problem, next.missed = failure.Error(), old.missed || next.state != unwell || s.hasStandIn(u)
	} else if old.missed {
		u.ramp.begin(s.config.Ramp, old.state != unwell && !s.anySettled(u))
	}
	u.health.Store(next)
	switch {
	case next.state == old.state:
		return
	case next.state == ready:
		s.config.Log.Info("upstream is ready", "upstream", u.Host)
	case next.state == looped:
		s.config.Log.Error("upstream is refused", "upstream", u.Host, "error", failure)
	case old.state == ready:
		s.config.Log.Warn("upstream is not ready", "upstream", u.Host, "error", failure)
	default:
		return
	}
	s.OnHealth(u)
}

func (s *Set) cutIfSilent(u *Upstream, failure error) {
	var silence time.Duration
	if failure != nil {
		silence = u.sockets.silence()
	}
	shunned := silence >= probeTimeout && s.hasStandIn(u)
	u.sockets.shunned.Store(shunned)
	if !shunned && silence < silentAlone {
		return
	}
	u.sockets.sever(func(c *socket) bool {
		if c.class == probes || !shunned {
			return time.Since(c.dialled) > handshakeTimeout // or a slow upstream could never be heard again
		}
		return silence >= silentWithStandIn || c.class != Long && c.class != Streams && c.class != Tunnel
	})
}
