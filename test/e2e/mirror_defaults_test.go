package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

const (
	allowedOrigin = "https://console.example"
	streamingList = "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=300"
)

func TestTheMirrorIsRightByDefault(t *testing.T) {
	t.Parallel()
	site := mirrorSite{cp: startControlPlane(t, controlplane.Options{APIServerFlags: []string{
		`--cors-allowed-origins=^https://console\.example$`, "--strict-transport-security-directives=max-age=31536000,includeSubDomains",
	}})}
	site.namespace = newNamespace(t, site.cp)
	t.Run("a grant to list alone", site.testListAlone)
	bind(t, site.cp, controlplane.SeawallUser, rbacv1.PolicyRule{Verbs: []string{"list", "watch"}, APIGroups: []string{"*"}, Resources: []string{"*"}})
	check(t, site.cp.WaitForAccess(t.Context(), controlplane.SeawallUser, authorizationv1.ResourceAttributes{Verb: "watch", Resource: "configmaps"}))
	t.Run("a tenant", site.testTenant)

	const large = 300
	for i := range large {
		createConfigMap(t, site.cp, site.namespace, fmt.Sprint("large-", i), strings.Repeat("x", 100_000))
	}
	site.seawall = startMirror(t, site.cp, controlplane.SeawallOptions{Flags: []string{"--mirror=pods,configmaps"}}, 4)
	slowReads := make(chan error, 2)
	for _, version := range []string{"", "0"} { // the first is forwarded
		c := connect(t, site.seawall.Endpoint, site.cp.Admin)
		go func() {
			slowReads <- readSlowly(t.Context(), c, configMapsPath(site.namespace)+"?"+streamingList+"&resourceVersion="+version, large)
		}()
	}
	t.Run("headers", site.testHeaders)
	t.Run("a lone client", site.testLoneClient)
	t.Run("reads are recorded", site.testRecordedByDefault)
	if err := errors.Join(<-slowReads, <-slowReads); err != nil {
		t.Error(err)
	}
}

// readSlowly takes a streaming list of objects of 100 KB at 500 KB a second.
func readSlowly(ctx context.Context, c *client, path string, want int) error {
	in, err := c.open(ctx, get(path).with("Accept", runtime.ContentTypeProtobuf))
	if err != nil {
		return err
	}
	defer in.Body.Close()
	pace, from := time.Tick(200*time.Millisecond), bufio.NewReader(in.Body)
	for objects := 0; ; objects++ {
		switch f, err := readFrame(from, true); {
		case err != nil, f.endsReplay() && objects != want:
			return fmt.Errorf("%s ended after %d of %d objects: %w", path, objects, want, err)
		case f.endsReplay():
			return nil
		}
		<-pace
	}
}

func (s mirrorSite) testListAlone(t *testing.T) {
	grant(t, s.cp, controlplane.SeawallUser, authorizationv1.ResourceAttributes{Verb: "list", Resource: "configmaps"})
	seawall := startSeawall(t, s.cp, "--mirror=configmaps")
	waitForCopies(t, seawall, "forbidden", 2)
	watch := connect(t, seawall.Endpoint, s.cp.Admin).watch(t, configMapsPath(s.namespace)+"?watch=1&resourceVersion=0&fieldSelector=metadata.name=heard")
	createConfigMap(t, s.cp, s.namespace, "heard", "")
	watch.expectAdded(t, "heard")
	connect(t, s.cp.Direct(), s.cp.Admin).expect(t, http.StatusOK, request{method: http.MethodDelete, path: configMapsPath(s.namespace) + "/heard"})
	if strings.Contains(seawall.Log(), "mirror opened a copy") {
		t.Error("it opened a copy that it cannot follow")
	}
}

func (s mirrorSite) testTenant(t *testing.T) {
	tenant := newAccount(t, s.cp)
	_, err := s.cp.Client.RbacV1().RoleBindings(tenant.namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "own"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: tenant.user}},
		RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	check(t, err)
	check(t, s.cp.WaitForAccess(t.Context(), tenant.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods", Namespace: tenant.namespace}))
	seawall, token := startSeawall(t, s.cp, "--mirror=auto", "--memory-limit=512Mi"), tenant.newToken(t)
	var connections []*client
	for range 10 {
		connections = append(connections, connect(t, seawall.Endpoint, token))
	}
	apis, err := s.cp.Client.Discovery().ServerPreferredNamespacedResources()
	check(t, err)
	for _, api := range apis {
		root := "/apis/" + api.GroupVersion
		if api.GroupVersion == "v1" {
			root = "/api/v1"
		}
		for _, resource := range slices.DeleteFunc(api.APIResources, func(r metav1.APIResource) bool { return !slices.Contains(r.Verbs, "watch") }) {
			for _, accept := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
				for _, c := range connections {
					c.waitFor(t, http.StatusForbidden, get(root+"/"+resource.Name+"?watch=1").with("Accept", accept))
					c.waitFor(t, http.StatusOK, get(root+"/namespaces/"+tenant.namespace+"/"+resource.Name).with("Accept", accept))
				}
			}
		}
	}
	if copies := metric(t, seawall, "seawall_mirror_copy_state", nil); copies > 0 {
		t.Errorf("the tenant has opened %d copies", copies)
	}
	fleet, _ := newReader(t, s.cp, anyPod)
	var agents []*client
	for range 12 {
		agents = append(agents, connect(t, seawall.Endpoint, fleet.newPodToken(t)))
	}
	for _, agent := range agents {
		agent.record(t, get("/api/v1/pods?watch=1"))
	}
	waitForMetric(t, seawall, "seawall_mirror_copy_state", labels{"resource": "pods", "state": "open"}, 1)
}

func (s mirrorSite) testHeaders(t *testing.T) {
	blocked, blockedToken := newReader(t, s.cp, anyPod)
	newCLI(s.seawall).run(t, "block serviceaccount "+blocked.target()+" --reason testing")
	headersOf := func(c *client, r request) http.Header {
		in, err := c.open(t.Context(), r)
		check(t, err)
		defer in.Body.Close()
		if !strings.Contains(r.path, "watch") {
			_, _ = io.Copy(io.Discard, in.Body)
		}
		return in.Header
	}
	for name, tt := range map[string]struct {
		id controlplane.Identity
		request
	}{
		"a LIST":            {s.cp.Admin, get(recentPods)},
		"a watch":           {s.cp.Admin, get(recentPods + "&watch=1")},
		"a repeated review": {s.cp.Admin, newQuestion()},
		"a bad token":       {controlplane.Identity{Token: "bad"}, get(recentPods)},
		"a blocked caller":  {blockedToken, get(recentPods)},
	} {
		proxied, direct := connectOver(t, http1, s.seawall.Endpoint, tt.id), connectOver(t, http1, s.cp.Direct(), tt.id)
		for _, origin := range []string{"", allowedOrigin, "https://other.example"} {
			r := tt.with("Audit-Id", "chosen-by-the-client")
			if origin != "" {
				r = r.with("Origin", origin)
			}
			want := headersOf(direct, r)
			if _, cors := want["Access-Control-Allow-Origin"]; cors != (origin == allowedOrigin) || want["Strict-Transport-Security"] == nil {
				t.Fatalf("%s from %q has %v directly", name, origin, want)
			}
			for range 3 {
				got := headersOf(proxied, r)
				for _, header := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
					differs := containsAny(header, "X-Kubernetes-Pf-", "Date", "Content-Length") || want[header] == nil && !strings.HasPrefix(header, "Access-Control-")
					if !slices.Equal(got[header], want[header]) && !differs || header == "Date" && got[header] == nil {
						t.Errorf("%s from %q has %s: %q, and directly %q", name, origin, header, got[header], want[header])
					}
				}
			}
		}
	}
}

func (s mirrorSite) testLoneClient(t *testing.T) {
	fleet, token := newReader(t, s.cp, anyPod)
	lone, busy := connect(t, s.seawall.Endpoint, s.cp.Admin), connect(t, s.seawall.Endpoint, token)
	for range 2 {
		fleet.newPodToken(t)
	}
	for range 20 {
		busy.expect(t, http.StatusOK, get("/api/v1/pods"))
	}
	for range 5 {
		newNamespace(t, s.cp) // etcd is now ahead of the copy
		got := lone.expect(t, http.StatusOK, get("/api/v1/pods?limit=1"))
		page, err := listedIn(got.body)
		if check(t, err); mirrored(got.header) || page.Continue == "" {
			t.Fatalf("the first page is %s, with %v", got, got.header)
		}
		for _, query := range []string{"continue=" + page.Continue, "resourceVersion=" + page.ResourceVersion, "labelSelector=a=b"} {
			lone.expect(t, http.StatusOK, get("/api/v1/pods?"+query))
		}
		if lone.record(t, get("/api/v1/pods?"+streamingList)).mirrored {
			t.Error("a streaming list waited for a proof")
		}
	}
}

func (s mirrorSite) testRecordedByDefault(t *testing.T) {
	silent := startSeawall(t, s.cp, "--mirror=pods", "--mirror-audit-log=off")
	for _, seawall := range []*controlplane.Seawall{silent, s.seawall} {
		eventually(t, func() error {
			return connect(t, seawall.Endpoint, s.cp.Admin).do(t, get(recentPods).with("Audit-Id", "recorded-by-default")).isMirrored()
		})
	}
	eventually(t, func() error {
		if !strings.Contains(s.seawall.Log(), `"auditID":"recorded-by-default","stage":"ResponseComplete"`) {
			return errors.New("the read is not in seawall's output")
		}
		return nil
	})
	if strings.Contains(silent.Log(), "audit.k8s.io") {
		t.Error("reads are recorded although that is off")
	}
}
