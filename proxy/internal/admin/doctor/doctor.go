// Package doctor checks a seawall's set-up against its cluster.
//
// It only reads, and creates reviews, which are not stored. Every check ends in
// a finding: one that lacks what an earlier one should have provided is skipped.
package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/reload"
)

const (
	// stepTimeout bounds each of the four steps that use the network.
	stepTimeout = 10 * time.Second
	// stepGrace lets a step report its own timeout, which says more.
	stepGrace = time.Second
	maxDetail = 2000 // characters
)

// A Setup is what the flags of serve amount to. What did not load is nil.
type Setup struct {
	LoadErr             error
	Kubeconfig          *upstream.Kubeconfig
	Upstreams           *upstream.Set
	Serving, FrontProxy *tls.Certificate
	ServingTLS          *tls.Config
	ClientCAs           *x509.CertPool

	ClientCAFile, AdminCAFile    string
	TokensOnly, ShareNodeReviews bool
	UserKubeconfigs              []string
	Memory                       Memory
	Mirror                       Mirror
}

// An environment is a set-up and what has been learned about it.
type environment struct {
	Setup
	users []user
	ready []*upstream.Upstream
	// authentication is nil if it could not be read.
	authentication    *authentication
	authenticationErr error
}

// A user is a credential to try, and the flag that gave it.
type user struct {
	upstream.Credential
	source string
}

const ownSource = "--kubeconfig"

func (u user) String() string { return fmt.Sprintf("%s of %s", u.Kind, u.source) }

var errNoUpstream = errors.New("no upstream is ready")

// Run makes every check.
func Run(ctx context.Context, setup Setup) []Finding {
	e := &environment{Setup: setup}
	if e.Upstreams != nil {
		defer e.Upstreams.Close()
	}
	local := slices.Concat(e.loadUsers(), e.expiry(time.Now()), e.servingCertificate())
	upstreams := e.probeUpstreams(ctx)
	e.authentication, e.authenticationErr = withStepTimeout(ctx, e.readAuthentication)

	type step struct {
		check Check
		run   func(context.Context) []Finding
		// needsUpstream has the step skipped unless one is ready.
		needsUpstream bool
	}
	remote := inParallel([]step{
		{checkNames, e.serviceAddress, false}, {checkRBAC, e.permissions, true}, {checkOwners, e.owners, true}, {checkFlowSchema, e.flowSchema, true},
		{checkNodeReviews, e.nodeReviews, true}, {checkIdentity, e.identities, true}, {checkServiceRoute, e.serviceRoute, false},
		{checkMemory, e.memory, true}, {checkMirrorAccess, e.mirror, false},
	}, func(s step) []Finding {
		if s.needsUpstream && len(e.ready) == 0 {
			return []Finding{s.check.of("").skip("%v", errNoUpstream)}
		}
		found, err := withStepTimeout(ctx, func(ctx context.Context) ([]Finding, error) { return s.run(ctx), nil })
		if err != nil {
			return []Finding{s.check.of("").skip("%v", err)}
		}
		return found
	})
	findings := slices.Concat(local, remote[0], upstreams, e.frontProxy(), slices.Concat(remote[1:]...), e.Mirror.audit())
	for i := range findings {
		findings[i].Detail = e.printable(findings[i].Detail)
	}
	return findings
}

// loadUsers also reports the files that serve would stop at.
func (e *environment) loadUsers() (findings []Finding) {
	for _, err := range unjoin(e.LoadErr) {
		findings = append(findings, checkFiles.of("").fail("%v", err).remedy("Correct the file or the flag: serve does not start like this."))
	}
	add := func(kubeconfig *upstream.Kubeconfig, source string) {
		for _, credential := range kubeconfig.Credentials() {
			e.users = append(e.users, user{credential, source})
		}
	}
	if e.Kubeconfig != nil {
		add(e.Kubeconfig, ownSource)
	}
	for _, path := range e.UserKubeconfigs {
		kubeconfig, err := upstream.LoadKubeconfig(reload.Files{}, path)
		if err == nil && len(kubeconfig.Credentials()) == 0 {
			err = errors.New("it has no certificate, token or credential plugin")
		}
		if err != nil {
			findings = append(findings, checkFiles.of("").fail("--user-kubeconfig %s: %v", path, err).remedy("Give a kubeconfig that works with kubectl."))
			continue
		}
		add(kubeconfig, path)
	}
	if findings == nil {
		return []Finding{checkFiles.of("").ok("the certificates, keys, kubeconfig and any policy load")}
	}
	return findings
}

// unjoin undoes errors.Join.
func unjoin(err error) (all []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			all = append(all, unjoin(inner)...)
		}
	} else if err != nil {
		all = append(all, err)
	}
	return all
}

// printable guards against a server whose error quotes the request, or is huge.
func (e *environment) printable(detail string) string {
	for _, u := range e.users {
		detail = u.Redact(detail)
	}
	return fmt.Sprintf("%.*s", maxDetail, detail)
}

// withStepTimeout abandons a step that ignores its deadline, as a credential plugin does.
func withStepTimeout[T any](ctx context.Context, step func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	limited, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	done := make(chan outcome, 1)
	go func() {
		value, err := step(limited)
		done <- outcome{value, err}
	}()
	var o outcome
	select {
	case o = <-done:
	case <-ctx.Done():
		o.err = ctx.Err()
	case <-time.After(stepTimeout + stepGrace):
		o.err = fmt.Errorf("it did not finish in %v; a kubeconfig's credential plugin may be stuck", stepTimeout)
	}
	return o.value, o.err
}

// inParallel calls f on all items at once, and keeps their order.
func inParallel[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { results[i] = f(item) })
	}
	running.Wait()
	return results
}
