package exchange

import "net/http"

// Stores reports whether the request asks for a new revision of an object in etcd. A delete adds next to nothing.
func (r *Request) Stores() bool {
	if r.Kind != Write || !r.Info.IsResourceRequest || r.Aggregated || r.Method == http.MethodDelete {
		return false
	}
	group, subresource := r.Info.APIGroup, r.Info.Subresource
	return group != "authentication.k8s.io" && group != "authorization.k8s.io" && subresource != "token" && subresource != "eviction" &&
		(r.URL.RawQuery == "" || !r.URL.Query().Has("dryRun"))
}

// ToStore returns about how many bytes it would add to etcd. Each revision is a whole object, however small the patch.
func (r *Request) ToStore() int64 {
	if !r.Stores() {
		return 0
	}
	return max(r.Price.ObjectBytes, int64(len(r.Payload)), r.Size)
}

// Written is ToStore for a request that is over, if the apiserver accepted it.
func (r *Request) Written() int64 {
	if r.Status/100 != 2 {
		return 0
	}
	return r.ToStore()
}

// UpstreamFailed reports whether the apiserver itself answered with a 5xx, and no server behind it.
func (r *Request) UpstreamFailed() bool {
	return r.Status >= http.StatusInternalServerError && r.Refusal == "" && !r.Aggregated && r.Kind != Stream
}
