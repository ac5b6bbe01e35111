package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"seawall.dev/seawall/test/controlplane"
)

type countingLoads struct {
	http.RoundTripper
	loads *atomic.Int32
}

func (c countingLoads) RoundTrip(r *http.Request) (*http.Response, error) {
	if query := r.URL.Query(); !query.Has("watch") || query.Has("sendInitialEvents") {
		c.loads.Add(1)
	}
	return c.RoundTripper.RoundTrip(r)
}

func TestAnInformerOnTheMirrorOutlivesTheApiserver(t *testing.T) {
	cp := startControlPlane(t, controlplane.Options{})
	apiserver, namespace := cp.APIServers[0], newNamespace(t, cp)
	create := func(name string) {
		_, err := cp.CreatePod(t.Context(), controlplane.Pod{Namespace: namespace, Name: name})
		check(t, err)
	}
	create("first")
	_, token := newReader(t, cp, anyPod)
	s := startMirror(t, cp, controlplane.SeawallOptions{Flags: []string{"--mirror=pods", "--policy=" + policyFile(t, eagerMirror), "--upstream-ramp=0"}}, 2)
	reader, latestPods := connect(t, s.Endpoint, token), get("/api/v1/pods")
	proved := func() response {
		var got response
		eventually(t, func() error { got = reader.do(t, latestPods); return got.isMirrored() })
		return got
	}
	_ = reader.do(t, get("/api/v1/pods?watch=1&timeoutSeconds=1").with("Accept", "application/vnd.kubernetes.protobuf")) // so that the informer is not alone

	var loads atomic.Int32
	config := s.Config(token)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingLoads{next, &loads} })
	pods := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0).Core().V1().Pods().Informer()
	go pods.RunWithContext(t.Context())
	sees := func(names ...string) {
		t.Helper()
		eventually(t, func() error {
			keys := strings.ReplaceAll(strings.Join(slices.Sorted(slices.Values(pods.GetStore().ListKeys())), " "), namespace+"/", "")
			if keys != strings.Join(names, " ") {
				return fmt.Errorf("the informer has %q, want %q", keys, names)
			}
			return nil
		})
	}
	sees("first")
	waitForMetric(t, s, "seawall_mirror_copy_watches", nil, 1)

	proved()
	newNamespace(t, cp) // the copy's revision is now older than the next apiserver's
	apiserver.Kill()
	if got := reader.do(t, latestPods); got.code == http.StatusOK {
		t.Errorf("with no apiserver, a consistent LIST got %s", got)
	}
	restore, err := cp.BackUpEtcd(t.Context())
	check(t, err)
	check(t, apiserver.Start(t.Context()))
	create("second")
	sees("first", "second")
	if loads.Load() != 1 {
		t.Errorf("the informer loaded %d times", loads.Load())
	}

	apiserver.Kill()
	check(t, restore(t.Context()))
	check(t, apiserver.Start(t.Context()))
	if got := proved(); strings.Contains(string(got.body), `"second"`) {
		t.Errorf("after a restore of etcd the mirror still has the lost pod: %s", got)
	}
}
