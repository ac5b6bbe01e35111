package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
)

// probeUpstreams also notes those that later checks can use.
func (e *environment) probeUpstreams(ctx context.Context) (findings []Finding) {
	if e.Upstreams == nil {
		return []Finding{checkUpstream.of("").skip("--kubeconfig or the list of upstreams did not load")}
	}
	resolving, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for _, name := range e.Upstreams.Resolve(resolving) {
		findings = append(findings, checkUpstream.of(name).fail("the name does not resolve").
			remedy("Correct it, or give addresses. Use a resolver that works while the cluster does not."))
	}
	all := e.Upstreams.All()
	probed := inParallel(all, func(u *upstream.Upstream) Finding {
		fault, err := withStepTimeout(ctx, func(ctx context.Context) (upstream.Fault, error) { return e.Upstreams.Examine(ctx, u) })
		if err != nil {
			return checkUpstream.of(u.Host).fail("%v", err).remedy(upstreamRemedy(fault, err))
		}
		return checkUpstream.of(u.Host).ok("ready, and not a seawall")
	})
	for i, f := range probed {
		if f.Result == OK {
			e.ready = append(e.ready, all[i])
		}
	}
	return slices.Concat(findings, probed)
}

func upstreamRemedy(fault upstream.Fault, err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return "Give --kubeconfig the apiservers' CA, and use an address that is in their certificate, or set tls-server-name."
	case fault == upstream.IsSeawall:
		return "Set --upstream to each apiserver's own address, not to a balancer or Service that leads to seawall."
	case fault == upstream.RefusesSeawall:
		return "Check that the credentials in --kubeconfig are current, and from this cluster."
	case fault == upstream.NotReady:
		return "See which of its checks fails: kubectl get --raw '/readyz?verbose', with that apiserver as --server."
	default:
		return "Check the address, that the apiserver runs, and that this machine may reach it."
	}
}

// nodeReviews checks every upstream for webhook authorizers, as --share-node-reviews does.
func (e *environment) nodeReviews(ctx context.Context) []Finding {
	return inParallel(e.Upstreams.All(), func(u *upstream.Upstream) Finding {
		f := checkNodeReviews.of(u.Host)
		if !slices.Contains(e.ready, u) {
			return f.skip("it is not ready, and nodes share nothing until every upstream is checked")
		}
		review, err := authorizationclient.NewForConfigOrDie(e.Upstreams.OwnAt(u)).SelfSubjectRulesReviews().Create(ctx,
			&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceSystem}}, metav1.CreateOptions{})
		const webhook = "it has an authorizer that cannot list its rules, such as a webhook, and so may treat nodes differently"
		switch {
		case err != nil:
			return f.skip("cannot ask for its rules: %v", err)
		case !review.Status.Incomplete:
			return f.ok("safe: it reports no webhook authorizer")
		case e.ShareNodeReviews:
			return f.fail("not safe: " + webhook).remedy("Remove --share-node-reviews. Seawall shares nothing while this is so.")
		default:
			return f.ok("the flag is off, and must stay off: " + webhook)
		}
	})
}
