package review

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// maxImpersonated bounds the questions that one request can cause.
const maxImpersonated = 64

// impersonation returns as whom the apiserver will authorize a request, provided that it
// first allows each of specs. The actor is nil for headers that it will not accept, and
// for too many.
func impersonation(caller *exchange.Caller, header http.Header) (actor *exchange.Caller, specs []authorizationv1.SubjectAccessReviewSpec) {
	var claimed []authorizationv1.ResourceAttributes
	name, groups := header.Get(authenticationv1.ImpersonateUserHeader), header[authenticationv1.ImpersonateGroupHeader]
	actor = &exchange.Caller{User: user.DefaultInfo{Name: name, UID: header.Get(authenticationv1.ImpersonateUIDHeader), Groups: groups}}
	if namespace, account, err := serviceaccount.SplitUsername(name); err == nil {
		claimed = append(claimed, authorizationv1.ResourceAttributes{Resource: "serviceaccounts", Namespace: namespace, Name: account})
		if len(groups) == 0 {
			actor.User.Groups = serviceaccount.MakeGroupNames(namespace)
		}
	} else if name != "" {
		claimed = append(claimed, authorizationv1.ResourceAttributes{Resource: "users", Name: name})
	}
	if name == user.Anonymous && !slices.Contains(groups, user.AllUnauthenticated) {
		actor.User.Groups = append(slices.Clip(groups), user.AllUnauthenticated)
	}
	for _, group := range groups {
		claimed = append(claimed, authorizationv1.ResourceAttributes{Resource: "groups", Name: group})
	}
	if uid := actor.User.UID; uid != "" {
		claimed = append(claimed, authorizationv1.ResourceAttributes{Group: authenticationv1.GroupName, Version: "v1", Resource: "uids", Name: uid})
	}
	actor.User.Extra = extrasOf(header)
	for key, values := range actor.User.Extra {
		for _, value := range values {
			claimed = append(claimed, authorizationv1.ResourceAttributes{Group: authenticationv1.GroupName, Version: "v1", Resource: "userextras", Subresource: key, Name: value})
		}
	}

	switch {
	case len(claimed) == 0:
		return caller, nil
	case name == "" || len(claimed) > maxImpersonated:
		return nil, nil
	}
	for _, attributes := range claimed {
		spec := specAbout(caller)
		attributes.Verb, spec.ResourceAttributes = "impersonate", &attributes
		specs = append(specs, spec)
	}
	return actor, specs
}

func extrasOf(header http.Header) map[string][]string {
	extras := map[string][]string{}
	for name, values := range header {
		if key, ok := strings.CutPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix); ok {
			key = strings.ToLower(key)
			if unescaped, err := url.PathUnescape(key); err == nil {
				key = unescaped
			}
			extras[key] = append(extras[key], values...)
		}
	}
	return extras
}
