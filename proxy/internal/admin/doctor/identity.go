package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	k8suser "k8s.io/apiserver/pkg/authentication/user"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
)

// identities tries each upstream, since their shared ConfigMap does not show that one has other flags.
func (e *environment) identities(ctx context.Context) []Finding {
	if e.Serving == nil {
		return []Finding{checkIdentity.of("").skip("--tls-cert-file did not load")}
	}
	findings := slices.Concat(inParallel(e.Upstreams.All(), func(u *upstream.Upstream) []Finding {
		if !slices.Contains(e.ready, u) {
			return []Finding{checkIdentity.of(u.Host).skip("it is not ready")}
		}
		local := e.startLocalProxy(u)
		defer local.Close()
		return inParallel(e.users, func(who user) Finding { return e.compare(ctx, who, u, local) })
	})...)
	for _, kind := range []upstream.CredentialKind{upstream.Certificate, upstream.Token} {
		tried := slices.ContainsFunc(e.users, func(u user) bool { return u.Kind == kind })
		if !tried && (kind == upstream.Token || !e.TokensOnly) {
			findings = append(findings, checkIdentity.of(string(kind)).skip("no kubeconfig holds a %s", kind).remedy("Add a --user-kubeconfig that does."))
		}
	}
	return findings
}

func (e *environment) compare(ctx context.Context, who user, u *upstream.Upstream, local *localProxy) Finding {
	f := checkIdentity.of(fmt.Sprintf("%s at %s", who, u.Host))
	certificate := who.Kind == upstream.Certificate
	if why := e.noCertificateUsers(); certificate && !e.TokensOnly && why != "" {
		return f.skip("%s", why)
	}
	direct, directErr := whoAmI(ctx, e.direct(u, who))
	proxied, proxiedErr := whoAmI(ctx, local.config(who.Credential))
	switch {
	case apierrors.IsUnauthorized(directErr) && proxiedErr == nil:
		return f.fail("the apiserver refuses it, but through seawall it is %q", proxied.Username).remedy("Give seawall the same --client-ca-file as the apiservers.")
	case directErr != nil:
		return f.skip("asked directly, the apiserver does not say who it is: %v", directErr).remedy("Use credentials with which kubectl auth whoami works.")
	case certificate && e.TokensOnly && apierrors.IsUnauthorized(proxiedErr):
		if who.source == ownSource { // which never passes through seawall
			return f.ok("refused, as every certificate is when only tokens are accepted")
		}
		return f.warn("%q is refused, because this seawall accepts only tokens", direct.Username).
			remedy("Give that user a token, or give seawall --proxy-client-cert-file.")
	case proxiedErr != nil:
		return f.fail("it is %q directly, but fails through seawall: %v", direct.Username, proxiedErr).remedy(identityRemedy(who.Kind))
	}
	// Releases before 1.32 give a certificate no ID, and pass on the one that seawall gives it.
	added := certificate && direct.Extra[k8suser.CredentialIDKey] == nil && proxied.Extra[k8suser.CredentialIDKey] != nil
	if added {
		delete(proxied.Extra, k8suser.CredentialIDKey)
	}
	if changed := differences(direct, proxied); changed != "" {
		return f.fail("%s", changed).remedy(identityRemedy(who.Kind))
	}
	if added {
		return f.ok("it is %q both ways, with the same UID, groups and extras, but for the certificate's ID, which seawall adds as later apiservers do", direct.Username)
	}
	return f.ok("it is %q both ways, with the same UID, groups and extras", direct.Username)
}

func identityRemedy(kind upstream.CredentialKind) string {
	if kind == upstream.Certificate {
		return "Mend what the checks of the front proxy found, and give every apiserver the same --requestheader-* flags and --client-ca-file."
	}
	return "Seawall must be allowed to create TokenReviews, and nothing between it and the apiserver may change a request."
}

func (e *environment) direct(u *upstream.Upstream, who user) *rest.Config {
	return &rest.Config{Host: "https://" + u.Host, Transport: e.Upstreams.Direct(u, who.Credential), UserAgent: "seawall"}
}

func whoAmI(ctx context.Context, config *rest.Config) (authenticationv1.UserInfo, error) {
	client, err := authenticationclient.NewForConfig(config)
	if err != nil {
		return authenticationv1.UserInfo{}, err
	}
	var review authenticationv1.SelfSubjectReview
	// A refusal is the finding, so it is not waited out.
	err = client.RESTClient().Post().Resource("selfsubjectreviews").Body(&review).MaxRetries(0).Do(ctx).Into(&review)
	return review.Status.UserInfo, err
}

func differences(direct, proxied authenticationv1.UserInfo) string {
	return strings.Join(slices.Concat(
		difference("name", direct.Username, proxied.Username), difference("UID", direct.UID, proxied.UID),
		difference("groups", direct.Groups, proxied.Groups), difference("extras", direct.Extra, proxied.Extra),
	), "; ")
}

func difference[T string | []string | map[string]authenticationv1.ExtraValue](part string, direct, proxied T) []string {
	if equality.Semantic.DeepEqual(direct, proxied) {
		return nil
	}
	return []string{fmt.Sprintf("%s: %q directly, but %q through seawall", part, direct, proxied)}
}
