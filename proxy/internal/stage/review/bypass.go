package review

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// A bypassReason is why a review is forwarded without the cache.
type bypassReason int

const (
	understood bypassReason = iota

	anonymous
	impersonated
	otherOptions
	oversized
	otherEncoding
	malformed
	unknownField
	hasMetadata
	cacheOff
	observing

	bypassReasons = iota
)

func (r bypassReason) String() string {
	return [bypassReasons]string{
		anonymous: "anonymous", impersonated: "impersonation", otherOptions: "options", oversized: "size", otherEncoding: "encoding",
		malformed: "malformed", unknownField: "unknown-field", hasMetadata: "metadata", cacheOff: "cache-off", observing: "observing",
	}[r]
}

func newBypassCounters(registry prometheus.Registerer) (counters [kinds][bypassReasons]prometheus.Counter) {
	all := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_review_bypasses_total",
		Help: "Reviews forwarded without the cache, by reason: anonymous, impersonation, options, size, encoding, malformed, unknown-field, metadata, cache-off or observing.",
	}, []string{"kind", "reason"})
	for k := range kind(kinds) {
		for why := understood + 1; why < bypassReasons; why++ {
			counters[k][why] = all.WithLabelValues(k.resource(), why.String())
		}
	}
	return counters
}

func (c *Cache) countBypass(k kind, why bypassReason) {
	c.results[k][bypass].Inc()
	c.bypasses[k][why].Inc()
}
