// Package policyinput puts requests in the terms that a policy matches on. It goes by
// the real caller, since an impersonated user is unverified.
package policyinput

import (
	"cmp"
	"net/http"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
)

// With no types registered, a body is decoded whatever version it names.
var codecs = serializer.NewCodecFactory(runtime.NewScheme())

// OfSender returns what is known before a request asks anything.
func OfSender(s exchange.Sender) policy.Request {
	return policy.Request{User: s.Caller.User.Name, Groups: s.Caller.Groups(), Level: s.Level.String(), UserAgent: s.UserAgent, Source: s.Source}
}

// OfHead returns what is known once a request is identified.
func OfHead(req *exchange.Request) policy.Request {
	seen, info := OfSender(req.Sender()), req.Info
	seen.Verb, seen.Replays, seen.Creates = info.Verb, req.Replays, req.Creates
	if !info.IsResourceRequest {
		seen.Path = info.Path
		return seen
	}
	seen.APIGroup, seen.Resource, seen.Subresource = info.APIGroup, info.Resource, info.Subresource
	seen.Namespace, seen.Name, seen.Scope = info.Namespace, cmp.Or(info.Name, req.SelectedName), req.Scope.String()
	seen.FieldSelectorKeys, seen.LabelSelectorKeys = req.FieldKeys, req.LabelKeys
	seen.NegatedFieldKeys, seen.NegatedLabelKeys = req.NegatedFieldKeys, req.NegatedLabelKeys
	return seen
}

// Of adds the price, the storm and the options in the body. A dry run is one that
// the apiserver is known to honour.
func Of(req *exchange.Request) (seen policy.Request, dryRun bool) {
	seen = OfHead(req)
	seen.Cost, seen.Storm = req.Cost(), req.InStorm()
	if req.Kind == exchange.Write && seen.Path == "" {
		seen.Force, dryRun = writeOptions(req)
	}
	return seen, dryRun && honoursDryRun(req)
}

// honoursDryRun lists what does, because the rest may not: a token is minted and a
// review is answered all the same, and an aggregated server does as it likes.
func honoursDryRun(req *exchange.Request) bool {
	switch group := req.Info.APIGroup; {
	case req.Aggregated, group == "authorization.k8s.io", group == "authentication.k8s.io":
		return false
	default:
		return slices.Contains([]string{"", "status", "scale", "eviction", "binding", "approval", "finalize", "ephemeralcontainers", "resize"}, req.Info.Subresource)
	}
}

// NamesUID reports whether a body is an object with a UID, which an update can then
// only replace.
func NamesUID(req *exchange.Request) bool {
	var object metav1.PartialObjectMetadata
	return decodeBody(req, &object) == nil && object.UID != ""
}

// writeOptions reads a write's options where the apiserver does. A delete that
// cannot be read counts as forced, so that no encoding gets past a fence.
func writeOptions(req *exchange.Request) (force, dryRun bool) {
	query := req.URL.Query()
	options := new(metav1.DeleteOptions)
	var err error
	switch {
	case req.Method == http.MethodDelete && len(req.Payload) > 0:
		err = decodeBody(req, options) // and the query is ignored
	case req.Method == http.MethodDelete:
		err = metascheme.ParameterCodec.DecodeParameters(query, metav1.SchemeGroupVersion, options)
	case req.Info.Subresource == "eviction":
		var eviction policyv1.Eviction
		err = decodeBody(req, &eviction)
		options = cmp.Or(eviction.DeleteOptions, options)
		fallthrough
	default:
		options.DryRun = append(options.DryRun, query["dryRun"]...)
	}
	if err != nil {
		return true, false
	}
	return options.GracePeriodSeconds != nil && *options.GracePeriodSeconds == 0, len(options.DryRun) > 0
}

func decodeBody(req *exchange.Request, into runtime.Object) error {
	input, err := negotiation.NegotiateInputSerializer(req.Request, false, codecs)
	if err == nil {
		_, _, err = input.Serializer.Decode(req.Payload, nil, into)
	}
	return err
}

// AssignedLevels returns the users whom a policy gives a level.
func AssignedLevels(p *policy.Policy) map[string]exchange.Level {
	assigned := map[string]exchange.Level{}
	for _, given := range p.Levels {
		for _, user := range given.Users {
			assigned[user] = exchange.LevelNamed(given.Name)
		}
	}
	return assigned
}
