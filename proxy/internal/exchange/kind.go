package exchange

import "time"

// ShortestWatch is how long one must last, since an informer relists after a watch that
// ends empty within a second.
const ShortestWatch = 1100 * time.Millisecond

// A Kind groups requests that burden an apiserver in the same way.
type Kind uint8

// The kinds of request.
const (
	Read   Kind = iota // one object, or a non-resource path
	Write              // anything that may change state
	List               // a collection
	Watch              // changes to a collection
	Stream             // exec, attach, port-forward, logs and proxied requests
	Review             // a TokenReview or SubjectAccessReview
	Probe              // /healthz, /livez or /readyz

	Kinds = iota
)

func (k Kind) String() string {
	return [Kinds]string{"read", "write", "list", "watch", "stream", "review", "probe"}[k]
}
