package mirror

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/munnerz/goautoneg"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// negotiate takes the client's first choice, or none. Only protobuf is skipped, for a
// resource that has none.
func (q *query) negotiate(req *exchange.Request) (understood bool) {
	if req.Upgrades() {
		return false
	}
	q.gzip = slices.ContainsFunc(strings.Split(req.Header.Get("Accept-Encoding"), ","), func(name string) bool { return strings.TrimSpace(name) == "gzip" })
	for _, choice := range goautoneg.ParseAccept(cmp.Or(req.Header.Get("Accept"), "*/*")) {
		switch choice.Type + "/" + choice.SubType {
		case wire.Protobuf.MediaType():
			if !follow.BuiltIn(q.key.Resource.GroupVersion()) {
				continue
			}
			q.key.Encoding = wire.Protobuf
		case wire.JSON.MediaType(), "*/*":
			if !q.watch && req.WantsIndentation() {
				return false
			}
		default:
			return false
		}
		kind := "PartialObjectMetadataList"
		if q.watch {
			kind = "PartialObjectMetadata"
		}
		q.metadataOnly = maps.Equal(choice.Params, map[string]string{"as": kind, "g": "meta.k8s.io", "v": "v1"})
		return q.metadataOnly || len(choice.Params) == 0
	}
	return false
}
