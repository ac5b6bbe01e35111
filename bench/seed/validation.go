package seed

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
)

const validationManifest = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    clientConfig: {url: "%[2]s", caBundle: "%[3]s"}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    sideEffects: None
    timeoutSeconds: 30
    admissionReviewVersions: [v1]
`

// SlowValidation has a webhook allow each new ConfigMap of a namespace after a delay.
func (c *Cluster) SlowValidation(ctx context.Context, namespace string, delay time.Duration) error {
	var called atomic.Bool
	webhook, err := c.startBackend(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "want an AdmissionReview", http.StatusBadRequest)
			return
		}
		// The first call only shows that the webhook is in effect.
		if called.Swap(true) {
			time.Sleep(delay)
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(&review) // fails only if the apiserver has gone
	}))
	if err != nil {
		return err
	}
	err = c.cp.Apply(ctx, fmt.Appendf(nil, validationManifest, namespace, webhook.server.URL, base64.StdEncoding.EncodeToString(c.cp.ServingCA.CertPEM)))
	if err == nil {
		err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			trial := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}
			_, err := c.cp.Client.CoreV1().ConfigMaps(namespace).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return called.Load(), err
		})
	}
	if err != nil {
		return fmt.Errorf("seed a validating webhook: %w", err)
	}
	return nil
}
