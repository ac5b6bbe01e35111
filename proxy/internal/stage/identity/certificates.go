package identity

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// invalidLifetime is how long a failed verification is reused. It is short
// because a certificate may be about to become valid.
const invalidLifetime = time.Second

// Certificates identifies callers by their client certificate. It verifies once
// per connection, and again when the chain expires or the CA changes.
type Certificates struct {
	// Roots returns the client CAs. It is nil in tokens-only mode.
	Roots func() *x509.CertPool
	// Forwardable reports why a user cannot be asserted upstream at present.
	Forwardable func(*user.DefaultInfo) error
}

type verdict struct {
	roots *x509.CertPool
	until time.Time
	// valid says that the apiserver would take this certificate for a user's,
	// and so ignore any token. A valid one may still be refused.
	valid   bool
	caller  *exchange.Caller
	refusal *status.Refusal
}

type verdictKey struct{}

// ConnContext gives a connection room for its verdict. It suits http.Server.
func ConnContext(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, verdictKey{}, new(atomic.Pointer[verdict]))
}

var tokensOnly = &verdict{refusal: unauthorized("this seawall accepts only tokens, " +
	"because it runs without --proxy-client-cert-file; use a token, or connect to the apiserver directly")}

func unauthorized(message string) *status.Refusal {
	return &status.Refusal{Code: http.StatusUnauthorized, Reason: "bad-certificate", Message: "seawall: " + message}
}

func (c *Certificates) verify(r *http.Request) *verdict {
	if c.Roots == nil {
		return tokensOnly
	}
	roots := c.Roots()
	remembered := r.Context().Value(verdictKey{}).(*atomic.Pointer[verdict])
	v := remembered.Load()
	if v == nil || v.roots != roots || time.Now().After(v.until) {
		v = verifyChain(r, roots)
		remembered.Store(v)
	}
	return v
}

func (c *Certificates) admit(v *verdict) (*exchange.Caller, *status.Refusal) {
	if v.refusal != nil {
		return nil, v.refusal
	}
	if err := c.Forwardable(&v.caller.User); err != nil {
		return nil, frontproxy.Refusal(err)
	}
	return v.caller, nil
}

func verifyChain(r *http.Request, roots *x509.CertPool) *verdict {
	var expires time.Time
	convert := func(chain []*x509.Certificate) (*authenticator.Response, bool, error) {
		expires = chain[0].NotAfter
		for _, link := range chain[1:] {
			if link.NotAfter.Before(expires) {
				expires = link.NotAfter
			}
		}
		return x509request.CommonNameUserConversion(chain)
	}
	options := x509request.DefaultVerifyOptions()
	options.Roots = roots
	response, ok, err := x509request.New(options, x509request.UserConversionFunc(convert)).AuthenticateRequest(r)
	if !ok {
		v := &verdict{roots: roots, until: time.Now().Add(invalidLifetime)}
		// With no error it is trusted but nameless, which the apiserver ignores.
		if err != nil {
			v.refusal = unauthorized("the client certificate is not accepted: " + cause(err).Error())
		}
		return v
	}

	who := response.User
	v := &verdict{roots: roots, until: expires, valid: true, caller: &exchange.Caller{
		User:       user.DefaultInfo{Name: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: who.GetExtra()},
		By:         exchange.Certificate,
		Credential: credential.Sum("certificate", string(r.TLS.PeerCertificates[0].Raw)),
		Expires:    expires,
	}}
	if err := frontproxy.CheckText(&v.caller.User); err != nil {
		v.refusal = unauthorized("the client certificate's identity cannot be forwarded unchanged: " + err.Error())
	} else if exchange.IsAnonymous(who.GetName(), who.GetGroups()) {
		v.refusal = unauthorized("the client certificate names the anonymous user; to be anonymous, send no certificate")
	}
	return v
}

// cause drops the library's preamble of serial numbers.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}
