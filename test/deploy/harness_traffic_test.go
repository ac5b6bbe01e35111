package deploy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// exportedSeries returns what Prometheus would store of three seawalls. Labelled
// series appear with their first event, so it causes those that queries need.
func exportedSeries(t *testing.T) (series []string) {
	t.Helper()
	for instance, text := range map[string]string{"enforcing": scrapeAfterRefusals(t), "observing": scrapeDuringStorm(t), "direct": scrapeWithPeers(t)} {
		target := fmt.Sprintf(`job="seawall",instance=%q`, instance)
		series = append(series, "up{"+target+"}")
		for line := range strings.Lines(text) {
			if strings.HasPrefix(line, "#") {
				continue
			}
			name, labels, _ := strings.Cut(line[:strings.LastIndex(line, " ")], "{")
			series = append(series, name+"{"+target+","+strings.TrimSuffix(labels, "}")+"}")
		}
	}
	return series
}

func scrape(t *testing.T, s *controlplane.Seawall) string {
	t.Helper()
	return waitForCode(t, controlplane.Endpoint{URL: s.MetricsURL}, controlplane.Identity{}, "/metrics", http.StatusOK).body
}

func scrapeWithPeers(t *testing.T) string {
	t.Helper()
	own := freeAddress(t)
	return scrape(t, startSeawall(t, "--peer-listen="+own, "--peers="+own, "--policy="+filepath.Join(checkout, "test/deploy/testdata/no-secrets.yaml")))
}

func scrapeAfterRefusals(t *testing.T) string {
	t.Helper()
	check(t, cluster.GrantMirror(t.Context()))
	s := startSeawall(t, "--mirror=nodes", "--policy="+filepath.Join(checkout, "test", "deploy", "testdata", "no-secrets.yaml"), "--etcd-servers="+brokenServer(t))
	kubelet, err := cluster.Kubelet("one")
	check(t, err)
	waitForCode(t, s.Endpoint, kubelet, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/one", http.StatusNotFound)
	waitForCode(t, s.Endpoint, kubelet, "/api/v1/secrets", http.StatusForbidden)
	eventually(t, func() error {
		if waitForCode(t, s.Endpoint, cluster.Admin, "/api/v1/nodes?resourceVersion=0", http.StatusOK).header.Get("Seawall-Mirror") == "" {
			return errors.New("the mirror did not answer")
		}
		return nil
	})

	client, err := s.Clientset(kubelet)
	check(t, err)
	token, _ := newAccount(t)
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token.Token}}
	_, err = client.AuthenticationV1().TokenReviews().Create(t.Context(), review, metav1.CreateOptions{})
	check(t, err)

	admin, err := s.Clientset(cluster.Admin)
	check(t, err)
	_, err = admin.CoreV1().ConfigMaps(newNamespace(t)).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "written"}}, metav1.CreateOptions{})
	check(t, err)

	untrusted, err := cluster.ClientCA.IssueClient(pki.Subject{User: "not-a-front-proxy"})
	check(t, err)
	check(t, untrusted.Write(s.Files.ProxyCert, s.Files.ProxyKey))
	waitForCode(t, s.Endpoint, kubelet, "/api", http.StatusServiceUnavailable)
	return scrape(t, s)
}

func scrapeDuringStorm(t *testing.T) (text string) {
	t.Helper()
	s := startSeawall(t, "--observe", "--policy="+filepath.Join(checkout, "test", "deploy", "testdata", "small-storms.yaml"))
	namespace := newNamespace(t)
	for i := range 6 {
		large := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large-", i)}, Data: map[string]string{"x": strings.Repeat("x", 500<<10)}}
		_, err := cluster.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), large, metav1.CreateOptions{})
		check(t, err)
	}
	run(t, command(t, cluster.Tools.Kubectl, "-n", namespace, "create", "rolebinding", "agent", "--clusterrole=cluster-admin", "--serviceaccount="+namespace+":default"))

	var agents sync.WaitGroup
	defer agents.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for i := range 16 {
		pod, err := cluster.CreatePod(ctx, controlplane.Pod{Namespace: namespace, Name: fmt.Sprint("agent-", i)})
		check(t, err)
		token, err := cluster.PodToken(ctx, pod)
		check(t, err)
		client, err := s.HTTPClient(token)
		check(t, err)
		agents.Go(func() {
			for ctx.Err() == nil {
				// If these fail, no storm is seen below.
				_, _ = get(ctx, client, s.URL+"/api/v1/namespaces/"+namespace+"/configmaps")
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	eventually(t, func() error {
		if text = scrape(t, s); !strings.Contains(text, "seawall_storm_clients{") || !strings.Contains(text, `measure="demote-storm"`) {
			return errors.New("seawall saw no storm")
		}
		return nil
	})
	return text
}
