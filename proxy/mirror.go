package proxy

import (
	"cmp"
	"runtime"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/mirror/audit"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/stage/mirror"
	"seawall.dev/seawall/proxy/internal/stage/pressure"
)

func (c *Config) validateMirror() error {
	choice, err := copies.ParseChoice(c.Mirror)
	switch {
	case err != nil:
		return blame("--mirror", err)
	case choice.Off():
		return require(c.mirrorAuditLog() == audit.Stdout || c.MirrorAuditLog == audit.Off, "--mirror-audit-log needs --mirror")
	default:
		return require(c.ReviewCacheTTL != 0, "--mirror needs the cache that --review-cache-ttl=0 turns off")
	}
}

func (c *Config) mirrorChoice() copies.Choice {
	choice, _ := copies.ParseChoice(c.Mirror) // it has been validated
	return choice
}

func (c *Config) mirrorAuditLog() string { return cmp.Or(c.MirrorAuditLog, audit.Stdout) }

func (s *Server) openAuditLog() (*audit.Log, error) {
	if s.config.mirrorChoice().Off() {
		return nil, nil
	}
	log, err := audit.Open(s.config.mirrorAuditLog(), s.log)
	return log, blame("--mirror-audit-log", err)
}

func newCopies(b *base, memory *pressure.Gauge, upstreams *upstream.Set, apis *catalog.Catalog) *copies.Set {
	return copies.New(copies.Config{
		Choice: b.config.mirrorChoice(), Memory: b.limits.copiedBytes, Discovered: apis.Discovered, Observing: b.observing.Load, Log: b.log,
		MemoryShort: func() bool { return memory.Severity() > pressure.Calm },
		Apiservers:  func() []follow.Apiserver { return sourceApiservers(upstreams) },
		StoredBytes: func(resource schema.GroupResource) int64 {
			size := apis.Size(resource)
			return size.Objects * size.ObjectBytes
		},
	}, b.registry)
}

func newMirror(b *base, d *deciders, set *copies.Set, access access, stale mirror.Outage, slowReaders *stall.SlowReaders, auditLog *audit.Log) *mirror.Mirror {
	return mirror.New(mirror.Config{
		Copies: set, Local: access.apis.Local, Allowed: access.allowedCaller, Outage: stale, Recheck: d.blocks.Recheck,
		Provable: func(resource schema.GroupResource) bool { return !access.apis.Size(resource).Uncached },
		Delay:    d.admission.Delay, MemoryShort: func() bool { return d.memory.Severity() > pressure.Calm },
		PackedBytes: b.limits.packedBytes, Bandwidth: b.config.MirrorMaxBandwidth, Processors: runtime.GOMAXPROCS(0),
		Queue: b.queue(), SlowReaders: slowReaders, Audit: auditLog,
	}, b.registry)
}

// sourceApiservers falls back on those that are unwell, since an overloaded one needs the mirror most.
func sourceApiservers(upstreams *upstream.Set) []follow.Apiserver {
	var ready, unwell []follow.Apiserver
	for _, u := range upstreams.In(upstreams.Serving(exchange.DefaultGroup)) {
		switch a := (follow.Apiserver{Host: u.Host, Transport: upstreams.OwnAt(u).Transport, Bulk: upstreams.OwnBulkAt(u), Unwell: u.Unwell()}); {
		case a.Unwell:
			unwell = append(unwell, a)
		case u.Ready():
			ready = append(ready, a)
		}
	}
	if len(ready) == 0 {
		return unwell
	}
	return ready
}
