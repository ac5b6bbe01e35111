package scenario

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	tokenUser  = "pipeline"
	tokenGETs  = 100
	tokenDelay = 350 * time.Millisecond
)

// tokensCase is a client that signs a token for each request, as some clouds' do.
func tokensCase() harmCase {
	return harmCase{
		name:        "new-tokens",
		description: fmt.Sprintf("a client sends %d GETs at once, each with a new token that a webhook accepts after %d ms", tokenGETs, tokenDelay.Milliseconds()),
		inLab:       inLabWithTokenWebhook,
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			return getWithNewTokens, errors.Join(
				l.cluster.ConfigMap(ctx, metav1.NamespaceDefault, settingsName, 100),
				l.cluster.AllowUser(ctx, tokenUser, rbacv1.PolicyRule{APIGroups: []string{corev1.GroupName}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}),
			)
		},
	}
}

func inLabWithTokenWebhook(ctx context.Context, r Run, s Setup, experiment func(*lab) error) error {
	dir, err := os.MkdirTemp("", "seawall-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	webhook, flags, err := seed.TokenWebhook(dir, tokenUser, tokenDelay)
	if err != nil {
		return err
	}
	defer webhook.Close()
	s.plane.APIServerFlags = flags
	return inAmpleLab(ctx, r, s, experiment)
}

type newTokens struct{ next http.RoundTripper }

func (t newTokens) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+tokenUser+"-"+rand.Text())
	return t.next.RoundTrip(req)
}

// WrappedRoundTripper lets a fleet close the connection.
func (t newTokens) WrappedRoundTripper() http.RoundTripper { return t.next }

func getWithNewTokens(ctx context.Context, via *route) (harmRun, error) {
	config := via.Config(controlplane.Identity{})
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return newTokens{next} })
	client, err := load.ConnectWith(ctx, []*rest.Config{config})
	if err != nil {
		return harmRun{}, err
	}
	defer client.Close()
	var gets load.Recorder
	atOnce(ctx, &gets, tokenGETs, func(ctx context.Context, _ int) error {
		return client[0].Get(ctx, "/api/v1/namespaces/"+metav1.NamespaceDefault+"/configmaps/"+settingsName)
	})
	return slowestOf(&gets), nil
}
