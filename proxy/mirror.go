package proxy

import (
	"cmp"
	"runtime"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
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

func (s *Server) addMirror(p *parts) {
	p.copies = copies.New(copies.Config{
		Choice: s.config.mirrorChoice(), Memory: s.limits.copiedBytes, Apiservers: s.sourceApiservers, Discovered: p.apis.Discovered, Log: s.log,
		StoredBytes: func(resource schema.GroupResource) int64 {
			size := p.apis.Size(resource)
			return size.Objects * size.ObjectBytes
		},
	}, s.registry)
	p.mirror = mirror.New(mirror.Config{
		Copies: p.copies, Local: p.apis.Local, Allowed: p.vouchedFor, Recheck: p.blocks.Recheck,
		Provable: func(resource schema.GroupResource) bool { return !p.apis.Size(resource).Uncached },
		Delay:    p.delay, MemoryShort: func() bool { return p.memory.Severity() > pressure.Calm },
		PackedBytes: s.limits.packedBytes, Bandwidth: s.config.MirrorMaxBandwidth, Processors: runtime.GOMAXPROCS(0),
		Queue: s.queue(), Patience: p.patience, Audit: s.auditLog,
	}, s.registry)
	if !s.gate.Observing && !p.copies.Choice().Off() {
		s.background = append(s.background, p.copies.Run, p.mirror.Run)
	}
}

// sourceApiservers falls back on those that are unwell, since an overloaded one needs the mirror most.
func (s *Server) sourceApiservers() []follow.Apiserver {
	var ready, unwell []follow.Apiserver
	for _, u := range s.upstreams.In(s.upstreams.Serving(exchange.DefaultGroup)) {
		switch a := (follow.Apiserver{Host: u.Host, Transport: s.upstreams.OwnAt(u).Transport, Unwell: u.Unwell()}); {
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

// vouchedFor returns the caller if, within the cache's lifetime, the apiserver has accepted its
// credential and allowed it exactly this request. An answer from memory needs no less.
func (p *parts) vouchedFor(req *exchange.Request) *exchange.Caller {
	ttl := p.reviews.TTL()
	if ttl == 0 {
		return nil
	}
	if caller := p.tokens.Confirm(req, ttl); caller != nil && p.reviews.Allows(caller, req) {
		return caller
	}
	return nil
}
