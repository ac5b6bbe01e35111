package proxy

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"golang.org/x/sync/semaphore"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/reload"
)

func newUpstreams(b *base, files *files, watcher *reload.Watcher) (*upstream.Set, error) {
	groups, err := upstreamGroups(&b.config, files, watcher)
	if err != nil {
		return nil, err
	}
	for _, given := range b.config.UpstreamFallbacks {
		from, to, _ := strings.Cut(given, "=")
		i := indexOfGroup(groups, from)
		if i < 0 || indexOfGroup(groups, to) < 0 || from == to || groups[i].Fallback != "" {
			return nil, fmt.Errorf("--upstream-fallback is %q, but must be GROUP=OTHER, once for a group; those of --upstream are %q", given, exchange.DefaultGroup)
		}
		groups[i].Fallback = to
	}
	set, err := upstream.NewSet(upstream.Config{
		Groups: groups, Kubeconfig: files.kubeconfig, FrontProxy: files.frontProxy,
		Resolver: net.DefaultResolver, Ramp: b.config.UpstreamRamp, Windows: semaphore.NewWeighted(b.limits.windowBytes), Log: b.log,
	}, b.registry)
	return set, blame("--upstream", err)
}

func upstreamGroups(config *Config, files *files, watcher *reload.Watcher) ([]upstream.Group, error) {
	flag, urls := "--upstream", config.Upstreams
	if len(urls) == 0 {
		flag, urls = "--kubeconfig: server", []string{files.kubeconfig().Server}
	}
	sources, err := upstream.ParseSources(watcher, urls)
	if err != nil {
		return nil, blame(flag, err)
	}
	groups := []upstream.Group{{Name: exchange.DefaultGroup, Sources: sources}}
	for _, given := range config.UpstreamGroups {
		name, list, _ := strings.Cut(given, "=")
		if len(validation.IsDNS1123Label(name)) > 0 || list == "" || indexOfGroup(groups, name) >= 0 {
			return nil, fmt.Errorf("--upstream-group is %q, but must be NAME=URL[,URL...], with a new name of lower-case letters, digits and dashes", given)
		}
		if sources, err = upstream.ParseSources(watcher, strings.Split(list, ",")); err != nil {
			return nil, blame("--upstream-group", err)
		}
		groups = append(groups, upstream.Group{Name: name, Sources: sources})
	}
	return groups, nil
}

func indexOfGroup(groups []upstream.Group, name string) int {
	return slices.IndexFunc(groups, func(g upstream.Group) bool { return g.Name == name })
}
