// Package identity finds out who sent a request, in the apiserver's order: a
// valid client certificate, else a token, else nobody.
//
// For a certificate user seawall's word is final, because it asserts that user
// upstream. For a token it only classifies: the apiserver checks the token again
// on every forwarded request.
package identity

import (
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// The apiserver says no more than this about a token, and neither does seawall.
var badToken = &status.Refusal{Code: http.StatusUnauthorized, Reason: "bad-token", Message: "Unauthorized"}

// unreviewable is like badToken, but no later token makes up for it: the apiserver
// might accept it, and then it would be somebody else's request than seawall thinks.
var unreviewable = new(*badToken)

// An Identifier is the stage that sets a request's caller, client and level.
type Identifier struct {
	Certificates *Certificates
	Tokens       *Tokens
	Levels       *Levels
	// Offline, if not nil, returns whose a token is while no apiserver can say, or nil.
	Offline func(req *exchange.Request, token string) *exchange.Caller
	// Refused is told of each request that is about to be refused.
	Refused func(*exchange.Request, exchange.Reason)
}

// Wrap puts the stage before next.
func (id *Identifier) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		caller, refusal := id.identify(req)
		if req.ProtoMajor == 2 && (caller == exchange.Nobody || refusal != nil && refusal.Code == http.StatusUnauthorized) {
			// Like the apiserver, leave strangers no HTTP/2 connection to flood.
			w.Header().Set("Connection", "close")
		}
		if refusal != nil && refusal.Code == http.StatusTooManyRequests && !req.Enforce(refusal.Reason) {
			caller, refusal = exchange.Nobody, nil // only to seawall: the apiserver still gets the token
			req.Unidentified = true
		}
		if refusal != nil {
			id.Refused(req, refusal.Reason)
			refusal.Write(w, req)
			return
		}
		req.Caller = caller
		id.Levels.Assign(req)
		if caller.By == exchange.Token {
			req.OnResponse(func(response *http.Response) {
				if response.StatusCode == http.StatusUnauthorized {
					id.Tokens.forget(caller.Credential)
				}
			})
		}
		next(w, req)
	}
}

func (id *Identifier) identify(req *exchange.Request) (*exchange.Caller, *status.Refusal) {
	var refusal *status.Refusal
	if req.TLS != nil && len(req.TLS.PeerCertificates) > 0 {
		verdict := id.Certificates.verify(req.Request)
		if verdict.valid {
			return id.Certificates.admit(verdict)
		}
		refusal = verdict.refusal // stands unless a token is good
	}
	for _, token := range tokensOf(req.Request) {
		var caller *exchange.Caller
		if id.Offline != nil {
			if caller = id.Offline(req, token); caller != nil {
				return caller, nil
			}
		}
		caller, refusal = id.Tokens.identify(req, token)
		if refusal != badToken {
			return caller, refusal
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	return exchange.Nobody, nil
}
