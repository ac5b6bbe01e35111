package outage

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	authenticationtoken "k8s.io/apiserver/pkg/authentication/token/jwt"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
)

// algorithms are those with which an apiserver signs.
var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512}

// An issuer is that of the cluster's service account tokens.
type issuer struct {
	Name    string `json:"issuer"`
	keys    jose.JSONWebKeySet
	fetched time.Time
}

// fetchIssuer takes the keys from the apiserver, wherever its configuration says that they are published.
func (m *Memory) fetchIssuer(ctx context.Context) error {
	found, client := issuer{fetched: time.Now()}, m.config.Client.Discovery().RESTClient()
	configuration, configurationErr := client.Get().AbsPath("/.well-known/openid-configuration").DoRaw(ctx)
	keys, keysErr := client.Get().AbsPath("/openid/v1/jwks").DoRaw(ctx)
	err := errors.Join(configurationErr, keysErr)
	if err == nil {
		err = errors.Join(json.Unmarshal(configuration, &found), json.Unmarshal(keys, &found.keys))
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.issuer = found
	return nil
}

// Identify returns whose token a LIST or a watch has, if that is one of the users and no apiserver can be asked.
func (m *Memory) Identify(req *exchange.Request, token string) *exchange.Caller {
	if req.Kind != exchange.List && req.Kind != exchange.Watch || !m.config.Gone() {
		return nil
	}
	return m.verify(token, time.Now().Add(-m.config.For-shortlyBefore))
}

// verify takes the oldest that the keys may be.
func (m *Memory) verify(token string, oldest time.Time) *exchange.Caller {
	m.mu.Lock()
	issuer, audiences := m.issuer, m.config.Audiences()
	m.mu.Unlock()
	parsed, err := jwt.ParseSigned(token, algorithms)
	// The library skips the check of whatever is not expected.
	if err != nil || !issuer.fetched.After(oldest) || issuer.Name == "" || len(audiences) == 0 {
		return nil
	}
	type object struct {
		Name string `json:"name"`
		UID  string `json:"uid"`
	}
	var claims struct {
		jwt.Claims
		Bound struct {
			Account object `json:"serviceaccount"`
			Pod     object `json:"pod"`
			Node    object `json:"node"`
		} `json:"kubernetes.io"`
	}
	// In an outage every client retries, and a signature costs more than this look.
	if parsed.UnsafeClaimsWithoutVerification(&claims) != nil || !slices.Contains(m.config.Users, claims.Subject) {
		return nil
	}
	if parsed.Claims(issuer.keys, &claims) != nil || claims.Expiry == nil ||
		claims.ValidateWithLeeway(jwt.Expected{Issuer: issuer.Name, AnyAudience: audiences, Time: time.Now()}, 0) != nil {
		return nil
	}
	bound := claims.Bound
	namespace, name, err := serviceaccount.SplitUsername(claims.Subject)
	if err != nil || m.config.Deleted(bound.Account.UID) {
		return nil
	}
	who := (&serviceaccount.ServiceAccountInfo{
		Namespace: namespace, Name: name, UID: bound.Account.UID, PodName: bound.Pod.Name, PodUID: bound.Pod.UID, NodeName: bound.Node.Name, NodeUID: bound.Node.UID,
		CredentialID: authenticationtoken.CredentialIDForJTI(claims.ID),
	}).UserInfo()
	caller := &exchange.Caller{By: exchange.Token, Credential: credential.OfToken(token), Expires: claims.Expiry.Time()}
	caller.User.Name, caller.User.UID, caller.User.Groups, caller.User.Extra = who.GetName(), who.GetUID(), who.GetGroups(), who.GetExtra()
	return caller
}
