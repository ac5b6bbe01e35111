package proxy

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/upstream"
)

// upstreamGroups returns each group's hosts.
func (c *Config) upstreamGroups(kubeconfigServer string) (map[string][]string, error) {
	flag, urls := "--upstream", c.Upstreams
	if len(urls) == 0 {
		flag, urls = "--kubeconfig: server", []string{kubeconfigServer}
	}
	hosts, err := upstream.ParseHosts(urls)
	if err != nil {
		return nil, blame(flag, err)
	}
	groups := map[string][]string{exchange.DefaultGroup: hosts}
	for _, given := range c.UpstreamGroups {
		name, list, _ := strings.Cut(given, "=")
		if len(validation.IsDNS1123Label(name)) > 0 || list == "" || groups[name] != nil {
			return nil, fmt.Errorf("--upstream-group is %q, but must be NAME=URL[,URL...], with a new name of lower-case letters, digits and dashes", given)
		}
		// Parsed together, so that no apiserver is in two groups.
		known := len(urls)
		urls = append(urls[:known:known], strings.Split(list, ",")...)
		if hosts, err = upstream.ParseHosts(urls); err != nil {
			return nil, blame("--upstream-group", err)
		}
		groups[name] = hosts[known:]
	}
	return groups, nil
}
