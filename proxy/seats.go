package proxy

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/capacity"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/stage/admission"
)

func (s *Server) queue() pool.Queue {
	return pool.Queue{MaxWait: s.config.QueueTimeout, FirstLoadWait: s.config.FirstLoadTimeout, MaxLength: s.limits.queued}
}

// addAdmission gives each upstream group its pools, which follow its capacity.
func (s *Server) addAdmission(p *parts) {
	tolerances := capacity.Tolerances{Usual: s.config.MaxAddedDelay, FirstLoads: max(s.config.MaxFirstLoadDelay, s.config.MaxAddedDelay)}
	// Loads are not blamed for what a light request takes, which must then be known.
	p.reviewSeats = pool.NewWeighed("reviews", 0, func() { p.capacity[exchange.DefaultGroup].Watch() }, s.queue(), s.registry)
	for _, group := range s.upstreams.Groups() {
		tracker := capacity.New(tolerances)
		queues := admission.New(admission.Config{
			Group: group, ReadSeats: s.config.MaxRequestsInflight, WriteSeats: s.config.MaxMutatingRequestsInflight,
			Queue: s.queue(), Tolerances: tolerances, Capacity: tracker, Keepers: s.keepers,
		}, s.registry)
		tracker.OnResize(func(size capacity.Size) {
			queues.Resize(size)
			if group == exchange.DefaultGroup {
				p.reviewSeats.SetLimits(fairqueue.SpareQuarter(s.config.MaxReviewsInflight * size.Upstreams))
			}
		})
		p.capacity[group], p.queues[group] = tracker, queues
	}
	s.registry.MustRegister(capacity.Collector(maps.Values(p.capacity)))
	s.upstreams.Tasks = append(s.upstreams.Tasks, func(ctx context.Context, u *upstream.Upstream) {
		configMaps := corev1.NewForConfigOrDie(s.upstreams.OwnAt(u)).ConfigMaps(frontproxy.Namespace)
		p.capacity[u.Group].Follow(ctx, capacity.Upstream{
			Name:  u.Host,
			Ready: u.Ready,
			Cores: func() int { return p.apis.Cores(u.Host) },
			// Every cluster has this object, and seawall may already read it.
			Probe: func(ctx context.Context) error {
				_, err := configMaps.Get(ctx, frontproxy.ConfigMapName, metav1.GetOptions{})
				return err
			},
		})
	})
}
