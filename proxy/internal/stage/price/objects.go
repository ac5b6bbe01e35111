package price

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// writeCost is admission, field management and etcd's commit.
	writeCost = 4 * exchange.LightCost
	// A written object is decoded, stored and encoded.
	writePasses = 3
)

// objectOf names what a read or a write returns. The object that a create names in its
// body is left unnamed.
func objectOf(req *exchange.Request) target {
	info := req.Info
	if !info.IsResourceRequest {
		return target{name: info.Path}
	}
	object := target{group: info.APIGroup, resource: info.Resource, subresource: info.Subresource, namespace: info.Namespace, name: info.Name}
	if object.subresource == "status" {
		object.subresource = ""
	}
	return object
}

func (p *Pricer) readCost(req *exchange.Request) time.Duration {
	return formatOf(req).cost(p.sizes.of(objectOf(req)))
}

func (p *Pricer) writePrice(req *exchange.Request) exchange.Price {
	object := objectOf(req)
	size := min(max(p.sizes.of(object), req.ContentLength, int64(len(req.Payload))), largestObject)
	price := exchange.Price{Answer: writeCost + writePasses*bytesCost(size), ObjectBytes: size}
	if req.Info.Verb == "deletecollection" { // it begins as a LIST
		k := loadKey{shape: req.Shape(), namespace: req.Info.Namespace}
		_, likely := assume(k, p.size(object.group, object.resource))
		if largest, seen := p.loads.Get(k.collection()); seen {
			likely = max(likely, largest.value())
		}
		price.Answer += likely
	}
	if watchers := p.audience.of(object); watchers > 0 && causesEvent(req) {
		size = max(size, p.size(object.group, object.resource).ObjectBytes)
		// The other replicas are taken to have as many.
		price.Events = time.Duration(watchers * float64(p.config.Replicas()) * float64(exchange.EventCost(size)))
	}
	return price
}

// causesEvent reports whether a write can. A delete may have its options in
// its body, and its query is then ignored.
func causesEvent(req *exchange.Request) bool {
	return req.Info.Subresource != "token" && (req.Method == http.MethodDelete || !req.URL.Query().Has("dryRun"))
}
