package identity

import (
	"context"
	"net/http"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/websocket"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
)

// tokensOf returns the tokens that the apiserver would try, in its order.
func tokensOf(r *http.Request) []string {
	var tokens tokenList
	_, _, _ = bearertoken.New(&tokens).AuthenticateRequest(r)
	if r.Header["Upgrade"] != nil { // it would look no further
		_, _, _ = websocket.NewProtocolAuthenticator(&tokens).AuthenticateRequest(r)
	}
	return tokens
}

// TokenOf returns the one by which a request's caller is known, if any.
func TokenOf(req *exchange.Request) string {
	for _, token := range tokensOf(req.Request) {
		if credential.OfToken(token) == req.Caller.Credential {
			return token
		}
	}
	return ""
}

// A tokenList accepts no token, because the library would then delete it from
// the request.
type tokenList []string

func (l *tokenList) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	*l = append(*l, token)
	return nil, false, nil
}
