package proxy

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
)

func (s *Server) newUpstreams() (*upstream.Set, error) {
	groups, err := s.upstreamGroups()
	if err != nil {
		return nil, err
	}
	for _, given := range s.config.UpstreamFallbacks {
		from, to, _ := strings.Cut(given, "=")
		i := indexOfGroup(groups, from)
		if i < 0 || indexOfGroup(groups, to) < 0 || from == to || groups[i].Fallback != "" {
			return nil, fmt.Errorf("--upstream-fallback is %q, but must be GROUP=OTHER, once for a group; those of --upstream are %q", given, exchange.DefaultGroup)
		}
		groups[i].Fallback = to
	}
	set, err := upstream.NewSet(upstream.Config{
		Groups: groups, Kubeconfig: s.files.kubeconfig, FrontProxy: s.files.frontProxy,
		Resolver: net.DefaultResolver, Ramp: s.config.UpstreamRamp, Log: s.log,
	}, s.registry)
	return set, blame("--upstream", err)
}

func (s *Server) upstreamGroups() ([]upstream.Group, error) {
	flag, urls := "--upstream", s.config.Upstreams
	if len(urls) == 0 {
		flag, urls = "--kubeconfig: server", []string{s.files.kubeconfig().Server}
	}
	sources, err := upstream.ParseSources(s.watcher, urls)
	if err != nil {
		return nil, blame(flag, err)
	}
	groups := []upstream.Group{{Name: exchange.DefaultGroup, Sources: sources}}
	for _, given := range s.config.UpstreamGroups {
		name, list, _ := strings.Cut(given, "=")
		if len(validation.IsDNS1123Label(name)) > 0 || list == "" || indexOfGroup(groups, name) >= 0 {
			return nil, fmt.Errorf("--upstream-group is %q, but must be NAME=URL[,URL...], with a new name of lower-case letters, digits and dashes", given)
		}
		if sources, err = upstream.ParseSources(s.watcher, strings.Split(list, ",")); err != nil {
			return nil, blame("--upstream-group", err)
		}
		groups = append(groups, upstream.Group{Name: name, Sources: sources})
	}
	return groups, nil
}

func indexOfGroup(groups []upstream.Group, name string) int {
	return slices.IndexFunc(groups, func(g upstream.Group) bool { return g.Name == name })
}
