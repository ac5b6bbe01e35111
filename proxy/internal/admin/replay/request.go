package replay

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/admin/auditlog"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/parse"
)

// requestOf returns nil for what seawall would not have judged: the apiserver's own requests, and
// those of callers whom it did not know.
func requestOf(logged *auditlog.Request) *exchange.Request {
	if !hasUser(logged) || logged.User.Name == user.APIServerUser || logged.Code == http.StatusUnauthorized {
		return nil
	}
	target, err := url.ParseRequestURI(logged.URI)
	if err != nil {
		return nil
	}
	if logged.Verb == "watch" && target.RawQuery == "" {
		target.RawQuery = "watch=true" // its URI was too long to keep
	}
	r := &http.Request{Method: methodOf(logged.Verb), URL: target, Header: http.Header{"User-Agent": {logged.UserAgent}}}
	if logged.Impersonated != "" {
		r.Header[authenticationv1.ImpersonateUserHeader] = []string{logged.Impersonated}
	}
	req := parse.Request(r)
	req.Arrived, req.Source, req.Caller = logged.Arrived, netip.AddrPortFrom(logged.Source.Unmap(), 0), callerOf(logged.User)
	return req
}

func hasUser(logged *auditlog.Request) bool { return logged.User != nil && logged.User.Name != "" }

func methodOf(verb string) string {
	switch verb {
	case "get", "list", "watch", "proxy":
		return http.MethodGet
	case "create":
		return http.MethodPost
	case "update":
		return http.MethodPut
	case "deletecollection":
		return http.MethodDelete
	}
	return strings.ToUpper(verb)
}

func callerOf(logged *user.DefaultInfo) *exchange.Caller {
	if exchange.IsAnonymous(logged.Name, logged.Groups) {
		return exchange.Nobody
	}
	caller := &exchange.Caller{User: *logged, By: exchange.Token}
	if slices.ContainsFunc(logged.Extra[user.CredentialIDKey], func(id string) bool { return strings.HasPrefix(id, "X509SHA256=") }) {
		caller.By = exchange.Certificate
	}
	return caller
}
