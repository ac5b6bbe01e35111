package proxy

import (
	"context"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stage/admission"
)

func (s *Server) queue() pool.Queue {
	return pool.Queue{MaxWait: s.config.QueueTimeout, FirstLoadWait: s.config.FirstLoadTimeout, MaxLength: s.limits.queued}
}

// addAdmission gives each upstream group its window. cores is for apiservers that cannot be asked.
func (s *Server) addAdmission(p *parts, groups []string, serving func(group string) string, cores int) {
	p.windows, p.admission = map[string]*window.Window{}, admission.Groups{Controllers: map[string]*admission.Controller{}, Serving: serving}
	for _, group := range groups {
		config := admission.Config{Prefix: group + "/", Queue: s.queue(), MaxReads: s.config.MaxRequestsInflight, MaxWrites: s.config.MaxMutatingRequestsInflight}
		if group == exchange.DefaultGroup {
			config.Prefix, config.MaxReviews = "", s.config.MaxReviewsInflight
		}
		config.Window = window.New(window.Config{
			Name: config.Prefix + "window", AllowedDelay: s.config.MaxAddedDelay, FirstLoadDelay: s.config.MaxFirstLoadDelay,
			Queue: s.queue(), Cores: cores, Now: s.now,
		}, s.registry)
		p.windows[group], p.admission.Controllers[group] = config.Window, admission.New(config, s.registry)
	}
}

// probeUpstreams gives the windows their feedback.
func (s *Server) probeUpstreams(p *parts) {
	s.registry.MustRegister(window.Collector(maps.Values(p.windows)))
	s.upstreams.Tasks = append(s.upstreams.Tasks, func(ctx context.Context, u *upstream.Upstream) {
		configMaps := corev1.NewForConfigOrDie(s.upstreams.OwnAt(u)).ConfigMaps(frontproxy.Namespace)
		p.windows[u.Group].Follow(ctx, window.Upstream{
			Name:  u.Host,
			Ready: u.Ready,
			Cores: func() int { return p.apis.Cores(u.Host) },
			// Every cluster has this object, and seawall may already read it. From the watch cache, a
			// slow etcd is not taken for a busy apiserver.
			Probe: func(ctx context.Context) error {
				_, err := configMaps.Get(ctx, frontproxy.ConfigMapName, metav1.GetOptions{ResourceVersion: "0"})
				return err
			},
		})
	})
}

func (p *parts) delay(req *exchange.Request) time.Duration { return p.admission.Of(req).Delay(req) }

func (p *parts) waits(req *exchange.Request) bool { return p.delay(req) > 0 }
