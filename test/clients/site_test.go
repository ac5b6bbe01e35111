//go:build extended

package clients

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"seawall.dev/seawall/test/controlplane"
)

var seawallFlags = flag.String("seawall-flags", "", "further flags of seawall serve")

const (
	patience = 90 * time.Second
	// With these, a LIST of all pods is heavy, and yet quick for Python to decode.
	fillerPods, fillerBytes = 200, 30 << 10

	apps, telemetry = "apps", "telemetry"
	grants          = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: clients}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, namespace: apps, name: default}, {kind: ServiceAccount, namespace: telemetry, name: default}]`
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// A site is two apiservers behind two seawalls behind a balancer.
type site struct {
	*controlplane.ControlPlane
	seawalls []*controlplane.Seawall
	at       controlplane.Endpoint
}

func newSite(t *testing.T, flags ...string) *site {
	ctx := t.Context()
	cp, err := controlplane.Start(ctx, controlplane.Options{APIServers: 2})
	check(t, err)
	t.Cleanup(func() { check(t, cp.Stop()) })
	s := &site{ControlPlane: cp}
	check(t, cp.CreateNamespace(ctx, apps))
	check(t, cp.CreateNamespace(ctx, telemetry))
	check(t, cp.Apply(ctx, []byte(grants)))
	check(t, cp.WaitForAccess(ctx, "system:serviceaccount:apps:default", authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"}))
	check(t, cp.GrantMirror(ctx))
	for range fillerPods {
		_, err := cp.Client.CoreV1().Pods(apps).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-", Annotations: map[string]string{"filler": rand.String(fillerBytes)}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "pause"}}},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	// The short queue makes a small crowd do what takes a large one by default.
	flags = append(append(flags, "--shutdown-delay-duration=5s", "--queue-timeout=500ms"), strings.Fields(*seawallFlags)...)
	var backends []controlplane.Endpoint
	for range 2 {
		seawall, err := cp.StartSeawall(ctx, controlplane.SeawallOptions{Flags: flags})
		check(t, err)
		s.seawalls, backends = append(s.seawalls, seawall), append(backends, seawall.Endpoint)
	}
	balancer, err := cp.StartBalancer(ctx, backends...)
	check(t, err)
	s.at = balancer.Endpoint
	return s
}

func (s *site) newPod(t *testing.T, namespace, prefix string) *corev1.Pod {
	t.Helper()
	pod, err := s.CreatePod(t.Context(), controlplane.Pod{Namespace: namespace, Name: prefix + "-" + rand.String(8)})
	check(t, err)
	return pod
}

func (s *site) newToken(t *testing.T, namespace string) controlplane.Identity {
	t.Helper()
	token, err := s.PodToken(t.Context(), s.newPod(t, namespace, "client"))
	check(t, err)
	return token
}

// newMarker returns the name of a new pod, which has an address, or Prometheus would ignore it.
func (s *site) newMarker(t *testing.T) string {
	t.Helper()
	pod := s.newPod(t, apps, "marker")
	pod.Status.PodIP = "127.0.0.1"
	_, err := s.Client.CoreV1().Pods(apps).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	check(t, err)
	return pod.Name
}

func (s *site) metric(t *testing.T, name string, match controlplane.Labels) (sum float64) {
	t.Helper()
	for _, seawall := range s.seawalls {
		metrics, err := seawall.Metrics(t.Context())
		check(t, err)
		sum += metrics.Sum(name, match)
	}
	return sum
}

// crowd runs act for each of so many pods of a namespace, until the test ends.
func (s *site) crowd(t *testing.T, namespace string, pods int, act func(context.Context, *http.Client)) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	var clients []*http.Client
	for range pods {
		client, err := s.at.HTTPClient(s.newToken(t, namespace))
		check(t, err)
		clients = append(clients, client)
	}
	for _, client := range clients {
		running.Go(func() { act(t.Context(), client) })
	}
}

// listPods returns the revision of the answer, or nothing if there is none.
func (s *site) listPods(ctx context.Context, client *http.Client, query string) (revision string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.at.URL+"/api/v1/pods"+query, nil) // the URL is good
	response, err := client.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(response.Body, 200))
	_, _ = io.Copy(io.Discard, response.Body) // it may be cut off as the test ends
	head, _, _ := strings.Cut(string(start), `,"items"`)
	var list metav1.PartialObjectMetadataList
	_ = json.Unmarshal([]byte(head+"}"), &list) // a refusal has no revision
	return list.ResourceVersion
}

// storm returns once seawall has named it.
func (s *site) storm(t *testing.T) {
	s.crowd(t, telemetry, 60, func(ctx context.Context, client *http.Client) {
		for ctx.Err() == nil {
			s.listPods(ctx, client, "")
			time.Sleep(time.Second)
		}
	})
	eventually(t, func() error {
		if s.metric(t, "seawall_storm_active", nil) == 0 {
			return errors.New("seawall has named no storm")
		}
		return nil
	})
}

// massStart has many pods of the clients' own workload load and then watch, as informers do.
func (s *site) massStart(t *testing.T) {
	s.crowd(t, apps, 200, func(ctx context.Context, client *http.Client) {
		if revision := s.listPods(ctx, client, ""); revision != "" {
			s.listPods(ctx, client, "?watch=true&resourceVersion="+revision)
		}
	})
}
