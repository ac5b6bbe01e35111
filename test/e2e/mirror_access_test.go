package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"seawall.dev/seawall/test/controlplane"
)

const recentPods = "/api/v1/pods?resourceVersion=0"

var anyPod = authorizationv1.ResourceAttributes{Resource: "pods"}

// A mirrorSite is a cluster of its own, since seawall's user gets more rights in it.
type mirrorSite struct {
	cp        *controlplane.ControlPlane
	seawall   *controlplane.Seawall
	namespace string
	auditLog  string
}

func TestTheMirrorAnswersOnlyWhomTheApiserverWould(t *testing.T) {
	t.Parallel()
	site := mirrorSite{cp: startControlPlane(t, controlplane.Options{}), auditLog: filepath.Join(t.TempDir(), "audit.log")}
	site.namespace = newNamespace(t, site.cp)
	for _, node := range []string{"n1", "n2"} {
		_, err := site.cp.CreatePod(t.Context(), controlplane.Pod{Namespace: site.namespace, Name: "on-" + node, Node: node})
		check(t, err)
	}
	site.seawall = startMirror(t, site.cp, controlplane.SeawallOptions{Flags: []string{"--mirror=auto,pods", "--mirror-audit-log=" + site.auditLog}}, 2)
	t.Run("exactly what is allowed", site.testExactlyWhatIsAllowed)
	t.Run("revocation", site.testRevocation)
	t.Run("callers and resources that are never served", site.testNeverServed)
	t.Run("rules and blocks", site.testRulesAndBlocks)
	t.Run("audit", site.testAudit)
	t.Run("observe", site.testObserve)
	t.Run("kubectl", site.testKubectl)
	t.Run("memory", site.testMemory)
}

func (s mirrorSite) testExactlyWhatIsAllowed(t *testing.T) {
	stranger, local, named, lister := newAccount(t, s.cp), newAccount(t, s.cp), newAccount(t, s.cp), newAccount(t, s.cp)
	grant(t, s.cp, named.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods", Name: "on-n1"})
	grant(t, s.cp, lister.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"})
	_, err := s.cp.Client.RbacV1().RoleBindings(s.namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "local"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: local.user}},
		RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "seawall-mirror"},
	}, metav1.CreateOptions{})
	check(t, err)
	check(t, s.cp.WaitForAccess(t.Context(), local.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods", Namespace: s.namespace}))

	inNamespace := "/api/v1/namespaces/" + s.namespace + "/pods?resourceVersion=0"
	for name, id := range map[string]controlplane.Identity{
		"stranger": stranger.newToken(t), "local": local.newToken(t), "named": named.newToken(t), "lister": lister.newToken(t), "kubelet": newKubelet(t, s.cp, "n1"),
	} {
		proxied, direct, served := connect(t, s.seawall.Endpoint, id), connect(t, s.cp.Direct(), id), 0
		for _, path := range []string{recentPods, inNamespace, "/api/v1/namespaces/default/pods?resourceVersion=0"} {
			for _, more := range []string{
				"", "&fieldSelector=metadata.name=on-n1", "&fieldSelector=metadata.name=on-n2", "&fieldSelector=metadata.name!=on-n1",
				"&fieldSelector=metadata.namespace=" + s.namespace, "&fieldSelector=spec.nodeName=n1", "&fieldSelector=spec.nodeName=n2",
				"&fieldSelector=spec.nodeName=n1,spec.nodeName=n2", "&fieldSelector=spec.nodeName=n1&watch=1",
			} {
				got, err := proxied.open(t.Context(), get(path+more))
				check(t, err)
				want, err := direct.open(t.Context(), get(path+more))
				check(t, err)
				_, _ = got.Body.Close(), want.Body.Close()
				if got.StatusCode != want.StatusCode || mirrored(got.Header) != (want.StatusCode == http.StatusOK) {
					t.Errorf("%s: %s%s got %s with %v, and directly %s", name, path, more, got.Status, got.Header, want.Status)
				}
				if mirrored(got.Header) {
					served++
				}
			}
		}
		if (served == 0) != (name == "stranger") {
			t.Errorf("%s was served %d times", name, served)
		}
	}
}

func (s mirrorSite) testRevocation(t *testing.T) {
	unbound := newAccount(t, s.cp)
	binding := grant(t, s.cp, unbound.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"})
	c := connect(t, s.seawall.Endpoint, unbound.newToken(t))
	check(t, c.do(t, get(recentPods)).isMirrored())
	check(t, s.cp.Client.RbacV1().ClusterRoleBindings().Delete(t.Context(), binding, metav1.DeleteOptions{}))
	c.waitFor(t, http.StatusForbidden, get(recentPods))

	deleted, token := newReader(t, s.cp, anyPod)
	c = connect(t, s.seawall.Endpoint, token)
	check(t, c.do(t, get(recentPods)).isMirrored())
	deleted.delete(t)
	eventually(t, func() error {
		if got := c.do(t, get(recentPods)); mirrored(got.header) {
			return fmt.Errorf("a deleted account is still served: %s", got)
		}
		return nil
	})
}

func (s mirrorSite) testNeverServed(t *testing.T) {
	for _, verb := range []string{"list", "watch"} {
		grant(t, s.cp, controlplane.SeawallUser, authorizationv1.ResourceAttributes{Verb: verb, Resource: "secrets"})
	}
	newCLI(s.seawall).apply(t, "storms: {minCostPerSecond: 1ms, minClients: 2}")
	for range 10 {
		admin := connect(t, s.seawall.Endpoint, newUser(t, s.cp, unique("admin"), "system:masters"))
		for _, resource := range []string{"secrets", "configmaps", "services"} {
			admin.expect(t, http.StatusOK, get("/api/v1/"+resource+"?resourceVersion=0"))
		}
	}
	for resource, state := range map[string]string{"services": "open", "configmaps": "forbidden"} {
		waitForMetric(t, s.seawall, "seawall_mirror_copy_state", labels{"resource": resource, "state": state}, 1)
	}
	if copies := metric(t, s.seawall, "seawall_mirror_copy_state", labels{"resource": "secrets"}); copies > 0 {
		t.Error("it has tried to copy Secrets")
	}
	newCLI(s.seawall).apply(t, "rules: []")

	connect(t, s.seawall.Endpoint, controlplane.Identity{}).expect(t, http.StatusForbidden, get(recentPods))
	connect(t, s.seawall.Endpoint, s.cp.Admin).expect(t, http.StatusForbidden, get(recentPods).with("Impersonate-User", "nobody"))
	breakGlass := connect(t, s.seawall.Endpoint, newUser(t, s.cp, "on-call", "seawall:break-glass", "system:masters"))
	if got := breakGlass.expect(t, http.StatusOK, get(recentPods)); mirrored(got.header) {
		t.Error("break-glass is answered from memory")
	}
}

func (s mirrorSite) testRulesAndBlocks(t *testing.T) {
	reader, token := newReader(t, s.cp, anyPod)
	c, operator := connect(t, s.seawall.Endpoint, token), newCLI(s.seawall)
	watching := c.record(t, get(recentPods+"&watch=1"))
	if !watching.mirrored {
		t.Fatal("the watch is forwarded")
	}
	operator.apply(t, fmt.Sprintf("rules: [{name: none, match: {serviceAccounts: [%q]}, deny: {}}]", reader.target()))
	check(t, c.do(t, get(recentPods)).isRefusal(http.StatusForbidden))
	operator.apply(t, "rules: []")
	operator.run(t, "block serviceaccount "+reader.target()+" --reason testing")
	watching.awaitCleanEnd(t)
	check(t, c.do(t, get(recentPods)).isRefusal(http.StatusTooManyRequests))
}

func (s mirrorSite) testAudit(t *testing.T) {
	reader, token := newReader(t, s.cp, anyPod)
	path := "/api/v1/namespaces/" + s.namespace + "/pods?resourceVersion=0&watch=1&timeoutSeconds=1"
	got := connect(t, s.seawall.Endpoint, token).do(t, get(path).with("User-Agent", `agent "quoted"`))
	check(t, got.isMirrored())
	var log []byte
	eventually(t, func() (err error) {
		if log, err = os.ReadFile(s.auditLog); strings.Count(string(log), got.header.Get("Audit-Id")) < 3 || !strings.HasSuffix(string(log), "\n") {
			return fmt.Errorf("the log lacks a stage: %w", err)
		}
		return nil
	})
	var stages []auditv1.Stage
	for line := range strings.Lines(string(log)) {
		var event auditv1.Event
		if check(t, json.Unmarshal([]byte(line), &event)); string(event.AuditID) != got.header.Get("Audit-Id") {
			continue
		}
		stages = append(stages, event.Stage)
		if event.APIVersion != "audit.k8s.io/v1" || event.User.Username != reader.user || event.Verb != "watch" || event.RequestURI != path ||
			event.ObjectRef.Namespace != s.namespace || event.ObjectRef.Resource != "pods" || event.UserAgent != `agent "quoted"` {
			t.Errorf("the event is %s", line)
		}
	}
	if !slices.Equal(stages, []auditv1.Stage{auditv1.StageRequestReceived, auditv1.StageResponseStarted, auditv1.StageResponseComplete}) {
		t.Errorf("its stages are %v", stages)
	}
	if strings.Contains(string(log), token.Token) {
		t.Error("the log has the token")
	}
}

func (s mirrorSite) testObserve(t *testing.T) {
	observer := startSeawall(t, s.cp, "--mirror=pods", "--observe")
	if got := connect(t, observer.Endpoint, s.cp.Admin).expect(t, http.StatusOK, get(recentPods)); mirrored(got.header) {
		t.Error("it answers while observing")
	}
	waitForMetric(t, observer, "seawall_observe_spared_requests_total", labels{"measure": "mirror"}, 1)
	waitForCopies(t, observer, "open", 0)
}

func (s mirrorSite) testKubectl(t *testing.T) {
	newCLI(s.seawall).apply(t, eagerMirror)
	proxied, direct := newKubectl(t, s.seawall.Endpoint, s.cp.Admin), newKubectl(t, s.cp.Direct(), s.cp.Admin)
	served := func() int { return metric(t, s.seawall, "seawall_mirror_requests_total", labels{"result": "served"}) }
	before := served()
	for _, args := range []string{"get pods -A -o name", "get pods -A -o yaml --chunk-size=1", "get pods -A -o json --field-selector=spec.nodeName=n2"} {
		if got, want := proxied.run(t, args, ""), direct.run(t, args, ""); got != want {
			t.Errorf("kubectl %s gives %v, and directly %v", args, got, want)
		}
	}
	if served() == before {
		t.Error("none of it was mirrored")
	}
}

func (s mirrorSite) testMemory(t *testing.T) {
	for _, verb := range []string{"list", "watch"} {
		grant(t, s.cp, controlplane.SeawallUser, authorizationv1.ResourceAttributes{Verb: verb, Resource: "configmaps"})
	}
	const count = 64
	for i := range count {
		createConfigMap(t, s.cp, s.namespace, fmt.Sprint("large-", i), strings.Repeat("x", 900_000))
	}
	small := startSeawall(t, s.cp, "--mirror=configmaps", "--memory-limit=128Mi")
	waitForCopies(t, small, "too-large", 2)
	waitForLog(t, small, "that the copy does not fit", func(e logEntry) bool { return strings.HasPrefix(e.Msg, "mirror cannot open a copy") })
	got := connect(t, small.Endpoint, s.cp.Admin).expect(t, http.StatusOK, get(configMapsPath(s.namespace)+"?resourceVersion=0"))
	if listed := len(decode[*corev1.ConfigMapList](t, got).Items); listed != count || mirrored(got.header) {
		t.Errorf("it listed %d, with %v", listed, got.header)
	}
}
