package load

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/test/controlplane"
)

// A Client is one credential on its own HTTP/2 connection. It speaks protobuf,
// as kubelets and controllers do, and retries only the loads of
// collections, so every other refusal is seen.
type Client struct {
	url  string
	http *http.Client
	api  *kubernetes.Clientset
}

// A Fleet is many clients of one endpoint.
type Fleet []*Client

// Connect opens a connection for each identity, which keeps handshakes out of
// the measurement that follows.
func Connect(ctx context.Context, to controlplane.Endpoint, ids []controlplane.Identity) (Fleet, error) {
	configs := make([]*rest.Config, len(ids))
	for i, id := range ids {
		configs[i] = to.Config(id)
	}
	return ConnectWith(ctx, configs)
}

// ConnectWith is Connect for any cluster.
func ConnectWith(ctx context.Context, configs []*rest.Config) (Fleet, error) {
	fleet := make(Fleet, len(configs))
	err := ForEach(ctx, len(configs), func(ctx context.Context, i int) (err error) {
		if fleet[i], err = newClient(rest.CopyConfig(configs[i])); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		return fleet[i].Get(ctx, "/version")
	})
	if err != nil {
		fleet.Close()
		return nil, fmt.Errorf("connect %d clients: %w", len(configs), err)
	}
	return fleet, nil
}

// NewFleet returns clients that each connect with their first request.
func NewFleet(to controlplane.Endpoint, ids []controlplane.Identity) (fleet Fleet, err error) {
	fleet = make(Fleet, len(ids))
	for i, id := range ids {
		if fleet[i], err = newClient(to.Config(id)); err != nil {
			return nil, err
		}
	}
	return fleet, nil
}

// Close ends the fleet's connections.
func (f Fleet) Close() {
	for _, client := range f {
		if client != nil {
			utilnet.CloseIdleConnectionsFor(client.http.Transport)
		}
	}
}

func newClient(config *rest.Config) (*Client, error) {
	config.ContentType = runtime.ContentTypeProtobuf
	config.UserAgent = "seawall-bench"
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext // or client-go would share one connection
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	api, err := kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{url: strings.TrimSuffix(api.CoreV1().RESTClient().Get().AbsPath().URL().String(), "/"), http: httpClient, api: api}, nil
}

// Get reads path and discards the answer.
func (c *Client) Get(ctx context.Context, path string) error {
	return c.api.CoreV1().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
}

// Delete removes the object at path.
func (c *Client) Delete(ctx context.Context, path string) error {
	return c.api.CoreV1().RESTClient().Delete().AbsPath(path).MaxRetries(0).Do(ctx).Error()
}

// ReviewToken asks whose token it is, naming no audiences, as a kubelet does.
func (c *Client) ReviewToken(ctx context.Context, token string) (*authenticationv1.TokenReview, error) {
	question := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	answer := &authenticationv1.TokenReview{}
	return answer, c.api.AuthenticationV1().RESTClient().Post().Resource("tokenreviews").
		MaxRetries(0).Body(question).Do(ctx).Into(answer)
}

// ReviewNodeAccess asks, as a kubelet does, whether user may get a subresource
// of a node.
func (c *Client) ReviewNodeAccess(ctx context.Context, user authenticationv1.UserInfo, node, subresource string) (*authorizationv1.SubjectAccessReview, error) {
	answer := &authorizationv1.SubjectAccessReview{}
	return answer, c.api.AuthorizationV1().RESTClient().Post().Resource("subjectaccessreviews").
		MaxRetries(0).Body(NodeAccessReview(user, node, subresource)).Do(ctx).Into(answer)
}

// NodeAccessReview is the question of [Client.ReviewNodeAccess].
func NodeAccessReview(user authenticationv1.UserInfo, node, subresource string) *authorizationv1.SubjectAccessReview {
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   user.Username,
		UID:    user.UID,
		Groups: user.Groups,
		Extra:  make(map[string]authorizationv1.ExtraValue, len(user.Extra)),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "get", Version: "v1", Resource: "nodes", Subresource: subresource, Name: node,
		},
	}}
	for key, values := range user.Extra {
		question.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	return question
}
