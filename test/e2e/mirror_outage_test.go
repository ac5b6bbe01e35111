package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"seawall.dev/seawall/test/controlplane"
)

// listsFirst makes a reflector load as those before client-go 1.35 do.
type listsFirst struct{ *cache.ListWatch }

func (listsFirst) IsWatchListSemanticsUnSupported() bool { return true }

// loadsOf counts the LISTs and replays of all services in a part of an audit log, but the apiserver's own.
func loadsOf(t *testing.T, auditLog []byte) (loads int) {
	for line := range strings.Lines(string(auditLog)) {
		if !strings.Contains(line, `"requestURI":"/api/v1/services`) || !strings.HasSuffix(line, "\n") {
			continue
		}
		var event auditv1.Event
		check(t, json.Unmarshal([]byte(line), &event))
		if event.Stage == auditv1.StageRequestReceived && event.User.Username != "system:apiserver" &&
			(event.Verb == "list" || strings.Contains(event.RequestURI, "sendInitialEvents=true")) {
			loads++
		}
	}
	return loads
}

// It runs alone, because on a busy machine not every informer is back on the mirror in time.
func TestInformersOutliveTheOnlyApiserverAtTheCostOfAFewLISTs(t *testing.T) {
	const informers, mostLoads = 500, 5
	cp := startControlPlane(t, controlplane.Options{Audit: true})
	apiserver := cp.APIServers[0]
	agents, _ := newReader(t, cp, authorizationv1.ResourceAttributes{Resource: "services"})
	services := cp.Client.CoreV1().Services(agents.namespace)
	create := func(name string) {
		_, err := services.Create(t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "example.com"},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	create("kept")
	create("lost")
	s := startMirror(t, cp, controlplane.SeawallOptions{Flags: []string{"--mirror=auto"}}, 0)

	stores := make([]cache.Store, informers)
	for i := range stores {
		core := kubernetes.NewForConfigOrDie(s.Config(agents.newPodToken(t))).CoreV1()
		source := cache.NewListWatchFromClient(core.RESTClient(), "services", metav1.NamespaceAll, fields.Everything())
		stores[i] = cache.NewStore(cache.MetaNamespaceKeyFunc)
		reflector := cache.NewReflector([]cache.ListerWatcher{source, listsFirst{source}}[i%2], &corev1.Service{}, stores[i], 0)
		go reflector.RunWithContext(klog.NewContext(t.Context(), klog.Logger{}))
	}
	allHave := func(names ...string) {
		t.Helper()
		eventually(t, func() error {
			for i, store := range stores {
				keys := slices.DeleteFunc(store.ListKeys(), func(key string) bool { return key == "default/kubernetes" })
				if slices.Sort(keys); strings.ReplaceAll(strings.Join(keys, " "), agents.namespace+"/", "") != strings.Join(names, " ") {
					return fmt.Errorf("informer %d has %q, want %q", i, keys, names)
				}
			}
			return nil
		})
	}
	allHave("kept", "lost")
	waitForCopies(t, s, "open", 1)

	newNamespace(t, cp) // the copy's revision is now older than the next apiserver's
	apiserver.Kill()
	if got := connect(t, s.Endpoint, cp.Admin).do(t, get("/api/v1/services")); got.code == http.StatusOK {
		t.Errorf("with no apiserver, a consistent LIST got %s", got)
	}
	before, err := os.Stat(apiserver.AuditLog)
	check(t, err)
	check(t, apiserver.Start(t.Context()))
	check(t, services.Delete(t.Context(), "lost", metav1.DeleteOptions{}))
	create("new")
	allHave("kept", "new")
	waitForMetric(t, s, "seawall_mirror_copy_watches", nil, informers)

	auditLog, err := os.ReadFile(apiserver.AuditLog)
	check(t, err)
	loads := loadsOf(t, auditLog[before.Size():])
	if t.Logf("the restart cost %d LISTs", loads); loads < 1 || loads > mostLoads {
		t.Errorf("want 1 to %d", mostLoads)
	}
}
