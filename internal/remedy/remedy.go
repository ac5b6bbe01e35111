// Package remedy says what a client's owner should change, in the same words wherever they are told.
package remedy

import "strings"

// A Request is what a costly client asks.
type Request struct {
	// Outside the resource APIs, Resource is the path's first segment. Scope is only for a LIST or a watch.
	Verb, Group, Resource, Scope string
	HasSelector                  bool
	// Fleet says that many clients ask it, as if one ran on each node.
	Fleet bool
}

// For returns a sentence or two, or nothing for what sums up several kinds of request.
func For(r Request) string {
	wide := r.Scope == "cluster" || r.Scope == "namespace"
	ofFleet := wide && r.Fleet && r.Group == ""
	const watch = "List once and then watch, as an informer does, in place of polling."
	switch {
	case r.Verb == "" || strings.HasPrefix(r.Verb, "("):
		return ""
	case strings.HasPrefix(r.Resource, "/"):
		return "Ask less often, and keep the answer."
	case r.Resource == "tokenreviews" || r.Resource == "subjectaccessreviews":
		return "Keep each review's answer for a while. An enforcing seawall answers repeats from its cache."
	case ofFleet && r.Resource == "pods" && r.Verb == "list":
		return "Have each client ask only for its own node's pods, with fieldSelector=spec.nodeName=$NODE_NAME. " + watch
	case ofFleet && r.Resource == "pods":
		return "Have each client watch only its own node's pods, with fieldSelector=spec.nodeName=$NODE_NAME."
	case ofFleet && r.Resource == "nodes":
		return "Have each client watch only its own node, with fieldSelector=metadata.name=$NODE_NAME."
	case r.Verb == "list" && wide && !r.HasSelector:
		return watch + " Narrow it by a label or a namespace, or ask only for metadata."
	case r.Verb == "list":
		return watch
	case r.Verb == "watch":
		return "Keep the watch open, and resume it from the last resourceVersion, so that the collection is not sent again. Narrow it by a selector."
	case r.Verb == "get":
		return "Watch the object, with fieldSelector=metadata.name=NAME, in place of polling it."
	case r.Resource == "events":
		return "Send events through client-go's recorder, which counts repeats in place of writing each."
	}
	return "Write only when something has changed, and keep the object small: each write goes to etcd and to every watcher."
}
