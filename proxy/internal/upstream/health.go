package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	probeInterval = time.Second
	probeTimeout  = 3 * time.Second
)

// errNoVerdict leaves an upstream as it was. A refused probe may mean that
// seawall's credentials are bad, or that the apiserver has yet to load RBAC.
var errNoVerdict = errors.New("the probe was refused")

// Run probes every upstream until ctx ends.
func (s *Set) Run(ctx context.Context) {
	var probes sync.WaitGroup
	for _, u := range s.upstreams {
		probes.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if err := s.probe(ctx, u); ctx.Err() == nil && !errors.Is(err, errNoVerdict) {
					s.setReady(u, err)
				}
			}, probeInterval)
		})
	}
	probes.Wait()
	s.current().closeIdle()
}

func (s *Set) probe(ctx context.Context, u *Upstream) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+u.Host+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := s.current().kubeconfig.own.RoundTrip(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // lets the connection be reused
	switch {
	case response.StatusCode == http.StatusOK:
		return nil
	case response.StatusCode < http.StatusInternalServerError:
		return errNoVerdict
	default:
		return fmt.Errorf("/readyz answered %s", response.Status)
	}
}

func (s *Set) setReady(u *Upstream, failure error) {
	var problem *string
	if failure != nil {
		problem = new(failure.Error())
	}
	switch wasReady := u.problem.Swap(problem) == nil; {
	case wasReady == (failure == nil):
		return
	case wasReady:
		s.log.Warn("upstream is not ready", "upstream", u.Host, "error", failure)
	default:
		s.log.Info("upstream is ready", "upstream", u.Host)
	}
	s.OnChange(u)
}
