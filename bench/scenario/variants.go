package scenario

import (
	"slices"

	"seawall.dev/seawall/bench/load"
)

const allPodsPath = "/api/v1/pods"

// A variant is one form of the LIST storm.
type variant struct {
	name         string
	list         load.List
	credentials  credentials
	synchronized bool
	// ownNode has each agent ask only for the pods of its node.
	ownNode bool
	// bothEncodings has every other agent ask for protobuf.
	bothEncodings bool
}

// listOf returns the request of the i-th agent, which is on a node.
func (v variant) listOf(i int, node string) load.List {
	list := v.list
	list.Protobuf = list.Protobuf || v.bothEncodings && i%2 == 1
	if v.ownNode {
		list.Path += "?" + onNode(node)
	}
	return list
}

func onNode(node string) string { return "fieldSelector=spec.nodeName%3D" + node }

func (v variant) subject() string {
	if v.ownNode {
		return "their own node's pods"
	}
	return "all pods"
}

var (
	plainVariant = variant{name: "plain", list: load.List{Path: allPodsPath}}
	// gzipVariant asks as client-go does by default.
	gzipVariant = variant{name: "gzip", list: load.List{Path: allPodsPath, Gzip: true}}
)

var variants = []variant{
	plainVariant,
	gzipVariant,
	{name: "protobuf", list: load.List{Path: allPodsPath, Protobuf: true}},
	{name: "rv0", list: load.List{Path: allPodsPath + "?resourceVersion=0"}},
	{name: "streaming", list: load.List{Path: allPodsPath + "?" + load.StreamingQuery, Streaming: true}},
	{name: "accounts", list: load.List{Path: allPodsPath}, credentials: separateAccounts},
	{name: "masters", list: load.List{Path: allPodsPath}, credentials: mastersCertificate},
	{name: "synchronized", list: load.List{Path: allPodsPath}, synchronized: true},
}

var mirrorVariants = []variant{
	{name: "json", list: gzipVariant.list},
	{name: "protobuf", list: load.List{Path: allPodsPath, Gzip: true, Protobuf: true}},
	{name: "rv0", list: load.List{Path: allPodsPath + "?resourceVersion=0", Gzip: true}},
	{name: "pages", list: load.List{Path: allPodsPath + "?limit=500", Gzip: true, Paged: true}},
	{name: "accounts", list: gzipVariant.list, credentials: separateAccounts},
	{name: "own-node", list: gzipVariant.list, ownNode: true},
	{name: "no-gzip", list: load.List{Path: allPodsPath}},
}

// MirrorVariantNames returns the values of Mirror.Variants.
func MirrorVariantNames() []string { return namesOf(mirrorVariants) }

// VariantNames returns the values of ListStorm.Variants.
func VariantNames() []string { return namesOf(variants) }

func namesOf(variants []variant) []string {
	names := make([]string, len(variants))
	for i, v := range variants {
		names[i] = v.name
	}
	return names
}

func variantsNamed(variants []variant, names []string) []variant {
	return slices.DeleteFunc(slices.Clone(variants), func(v variant) bool { return !slices.Contains(names, v.name) })
}
