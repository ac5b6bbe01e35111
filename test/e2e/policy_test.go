package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/pki"
)

func TestPolicyFileIsReloadedAndABadOneChangesNothing(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "policy.yaml")
	write := func(rules string) { check(t, pki.ReplaceFile(file, []byte(policyHeader+rules))) }
	write("rules: []")
	s := startSeawall(t, shared, "--policy="+file)
	admin, list := connect(t, s.Endpoint, shared.Admin), get("/api/v1/namespaces")
	admin.expect(t, http.StatusOK, list)

	write(`rules: [{name: no-lists, match: {groups: ["system:masters"], verbs: [list]}, deny: {message: Ask first.}}]`)
	admin.waitFor(t, http.StatusForbidden, list)
	write(`rules: [{name: no-lists, match: {verb: [get]}, deny: {}}]`)
	waitForMetric(t, s, "seawall_config_reload_failing", labels{"file": "policy"}, 1)
	denied := admin.do(t, list)
	if check(t, denied.isRefusal(http.StatusForbidden)); !strings.Contains(string(denied.body), "no-lists") {
		t.Errorf("%s does not name the rule", denied)
	}
	admin.expect(t, http.StatusOK, get("/api/v1/namespaces/default"))
	connect(t, s.Endpoint, newUser(t, shared, "on-call", "system:masters", "seawall:break-glass")).expect(t, http.StatusOK, list)
}

// The folder is laid out and updated as the kubelet does a ConfigMap's volume.
func TestPolicyFolderIsReloaded(t *testing.T) {
	t.Parallel()
	volume := t.TempDir()
	publish := func(files map[string]string) {
		version := filepath.Join(volume, unique("..version"))
		for name, body := range files {
			path := filepath.Join(version, name)
			check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(policyHeader+body), 0o600)))
		}
		link := filepath.Join(volume, "..data_tmp")
		check(t, errors.Join(os.Symlink(filepath.Base(version), link), os.Rename(link, filepath.Join(volume, "..data"))))
	}
	show := func(name string) { check(t, os.Symlink(filepath.Join("..data", name), filepath.Join(volume, name))) }
	denying := func(name string) string {
		return "rules: [{name: " + name + ", match: {nonResourcePaths: [/api]}, deny: {}}]"
	}
	files := map[string]string{"settings.yaml": "storms: {minClients: 5}", "teams/b.yaml": denying("in-a-subfolder")}
	publish(files)
	show("settings.yaml")
	show("teams")
	s := startSeawall(t, shared, "--policy="+volume)
	check(t, isDeniedBy(t, s, "in-a-subfolder"))

	files["a.yaml"] = denying("in-a-new-file")
	publish(files)
	show("a.yaml")
	eventually(t, func() error { return isDeniedBy(t, s, "in-a-new-file") })

	delete(files, "a.yaml")
	files["teams/b.yaml"] = denying("edited")
	publish(files)
	check(t, os.Remove(filepath.Join(volume, "a.yaml")))
	eventually(t, func() error { return isDeniedBy(t, s, "edited") })
	newCLI(s).expectRevisions(t, 3)
}

// Each request is also sent directly, to show that the fence stops exactly those
// that remove a running pod at once.
func TestFencingStopsExactlyTheForcedDeletes(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, shippedPolicy(t, "fencing.yaml"))
	person, direct := connect(t, s.Endpoint, shared.Admin), connect(t, shared.Direct(), shared.Admin)
	namespace := newNamespace(t, shared)
	for _, tt := range []struct{ method, suffix, body string }{
		{http.MethodDelete, "", ""},
		{http.MethodDelete, "?gracePeriodSeconds=0", ""},
		{http.MethodDelete, "?gracePeriodSeconds=0", `{}`},
		{http.MethodDelete, "?gracePeriodSeconds=30", `{"gracePeriodSeconds":0}`},
		{http.MethodDelete, "", `{"gracePeriodSeconds":-1}`},
		{http.MethodPost, "/eviction", `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"NAME"}}`},
		{http.MethodPost, "/eviction", `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"NAME"},"deleteOptions":{"gracePeriodSeconds":0}}`},
	} {
		pod, err := shared.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: unique("pod")},
			Spec:       corev1.PodSpec{NodeName: "unreachable", Containers: []corev1.Container{{Name: "main", Image: "pause"}}},
		}, metav1.CreateOptions{})
		check(t, err)
		path := "/api/v1/namespaces/" + namespace + "/pods/" + pod.Name
		r := request{method: tt.method, path: path + tt.suffix, body: []byte(strings.ReplaceAll(tt.body, "NAME", pod.Name))}.
			with("Content-Type", runtime.ContentTypeJSON)
		denied := person.do(t, r).code == http.StatusForbidden
		direct.expect(t, http.StatusOK, get(path))
		direct.do(t, r)
		if gone := direct.do(t, get(path)).code == http.StatusNotFound; gone != denied {
			t.Errorf("%s %s %s: denied %v, but directly it is gone at once: %v", tt.method, tt.suffix, tt.body, denied, gone)
		}
	}
}
