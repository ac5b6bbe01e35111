package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"seawall.dev/seawall/proxy/internal/reload"
)

const (
	dnsScheme    = "dns+https"
	maxUpstreams = 64
)

// An Address is one URL of a list.
type Address struct {
	name, port string
	// resolve makes each of the name's addresses an upstream.
	resolve bool
}

// A Source returns the addresses that one argument of a flag stands for now.
type Source func() []Address

// A Group is a named set of upstreams.
type Group struct {
	Name    string
	Sources []Source
	// Fallback names the group that stands in while this one has none ready.
	Fallback string
}

// ParseSources checks URLs. Those of files are read now, and when they change.
func ParseSources(watcher *reload.Watcher, urls []string) ([]Source, error) {
	var sources []Source
	for _, raw := range urls {
		path, isFile := strings.CutPrefix(raw, "file://")
		if !isFile {
			address, err := parseAddress(raw)
			if err != nil {
				return nil, err
			}
			sources = append(sources, func() []Address { return []Address{address} })
			continue
		}
		list, err := reload.Add(watcher, raw, func(files reload.Files) (*[]Address, error) { return readList(files, path) })
		if err != nil {
			return nil, err
		}
		sources = append(sources, func() []Address { return *list() })
	}
	return sources, nil
}

func parseAddress(raw string) (Address, error) {
	parsed, err := url.Parse(raw)
	switch {
	case err != nil || parsed.Scheme != "https" && parsed.Scheme != dnsScheme || parsed.Hostname() == "":
		return Address{}, fmt.Errorf("%.200q is not of the form https://HOST[:PORT] or %s://NAME[:PORT]", raw, dnsScheme)
	case parsed.User != nil:
		return Address{}, fmt.Errorf("%q may not hold a user or password", parsed.Redacted())
	case parsed.Path != "" && parsed.Path != "/" || parsed.RawQuery != "" || parsed.Fragment != "":
		return Address{}, fmt.Errorf("%q may not have a path or query", raw)
	}
	return Address{name: parsed.Hostname(), port: cmp.Or(parsed.Port(), "443"), resolve: parsed.Scheme == dnsScheme}, nil
}

func readList(files reload.Files, path string) (*[]Address, error) {
	text, err := files.ReadText(path)
	if err != nil {
		return nil, err
	}
	var list []Address
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		address, err := parseAddress(line)
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
		list = append(list, address)
	}
	// An empty file is also what a half-written one looks like.
	if len(list) == 0 || len(list) > maxUpstreams {
		return nil, fmt.Errorf("%s has %d URLs, but must have 1 to %d, one on a line", path, len(list), maxUpstreams)
	}
	return &list, nil
}

// checkDistinct reports an address that is listed twice.
func checkDistinct(groups []Group) error {
	seen := map[Address]bool{}
	for _, group := range groups {
		for _, address := range group.addresses() {
			if seen[address] {
				return fmt.Errorf("%s is listed twice", net.JoinHostPort(address.name, address.port))
			}
			seen[address] = true
		}
	}
	return nil
}

func (g *Group) addresses() (all []Address) {
	for _, source := range g.Sources {
		all = append(all, source()...)
	}
	return all
}

// A member is an upstream as its sources name it.
type member struct{ group, host, name string }

// A Resolver looks names up, as net.DefaultResolver does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, name string) ([]netip.Addr, error)
}

// lookUp takes IPv4 addresses if there are any, since a machine that has both
// kinds would otherwise count as two.
func lookUp(ctx context.Context, resolver Resolver, name string) (hosts []string, _ error) {
	found, err := resolver.LookupNetIP(ctx, "ip", name)
	if err == nil && len(found) == 0 {
		err = errors.New("it has no address")
	}
	is4 := func(address netip.Addr) bool { return address.Unmap().Is4() }
	only4 := slices.ContainsFunc(found, is4)
	for _, address := range found {
		if is4(address) || !only4 {
			hosts = append(hosts, address.Unmap().String())
		}
	}
	slices.Sort(hosts)
	return hosts, err
}
