package seed

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

// TokenWebhook accepts, after a delay, every token that starts with the user's
// name. It returns the flags with which an apiserver asks it, by a file in dir.
func TokenWebhook(dir, user string, delay time.Duration) (_ *Backend, flags []string, _ error) {
	webhook := &Backend{httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authenticationv1.TokenReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, "want a TokenReview", http.StatusBadRequest)
			return
		}
		time.Sleep(delay)
		if strings.HasPrefix(review.Spec.Token, user) {
			review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: authenticationv1.UserInfo{Username: user}}
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(&review) // fails only if the apiserver has gone
	}))}
	kubeconfig := filepath.Join(dir, "token-webhook.kubeconfig")
	if err := (controlplane.Endpoint{URL: webhook.server.URL}).WriteKubeconfig(kubeconfig, controlplane.Identity{}); err != nil {
		webhook.Close()
		return nil, nil, err
	}
	return webhook, []string{"--authentication-token-webhook-config-file=" + kubeconfig, "--authentication-token-webhook-version=v1"}, nil
}
