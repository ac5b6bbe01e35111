package proxy

import (
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"

	"seawall.dev/seawall/proxy/internal/apiserver/outage"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/stage/identity"
)

// longestStale bounds how long a revoked token or grant can be used.
const longestStale = 24 * time.Hour

// defaultStaleUsers are cluster DNS and kube-proxy.
func defaultStaleUsers() []string {
	const accounts = "system:serviceaccount:kube-system:"
	return []string{accounts + "coredns", accounts + "kube-dns", accounts + "kube-proxy", "system:kube-proxy"}
}

func (c *Config) validateStale() error {
	if c.MirrorStaleFor == 0 {
		return nil
	}
	return errors.Join(
		require(c.MirrorStaleFor > 0 && c.MirrorStaleFor <= longestStale, "--mirror-stale-for must be from 0 to 24h"),
		require(len(c.mirrorChoice().Listed) > 0, "--mirror-stale-for needs resources by name in --mirror, as in --mirror=auto,services,endpointslices.discovery.k8s.io,namespaces,nodes"),
		require(!c.PrivateUpstreams, "--mirror-stale-for cannot be used with --private-upstreams, since another replica's apiserver may still answer"),
		require(len(c.MirrorStaleUsers) > 0 && !slices.ContainsFunc(c.MirrorStaleUsers, func(name string) bool {
			return name == "" || strings.HasPrefix(name, "system:node:") || strings.Contains(name, "*")
		}), "--mirror-stale-users takes whole names of users, and no kubelet"),
	)
}

func newOutage(b *base, upstreams *upstream.Set, access access) *outage.Memory {
	return outage.New(outage.Config{
		For: b.config.MirrorStaleFor, Users: b.config.MirrorStaleUsers, Resources: b.config.mirrorChoice().Listed,
		Client: kubernetes.NewForConfigOrDie(upstreams.Own()), Audiences: access.tokens.Audiences, Deleted: access.reviews.Deleted,
		Gone: func() bool { return upstreams.Gone() && !b.observing.Load() }, TokenOf: identity.TokenOf, Log: b.log,
	})
}
