package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/kubelet"
)

// startPod returns the namespace of a running pod called "app".
func startPod(t *testing.T) (namespace string, _ *kubelet.Kubelet) {
	t.Helper()
	k := kubelet.Start()
	t.Cleanup(k.Stop)
	node, err := shared.CreateNode(t.Context(), controlplane.Node{Name: unique("node"), KubeletPort: k.Port()})
	check(t, err)
	namespace = newNamespace(t, shared)
	pod, err := shared.CreatePod(t.Context(), controlplane.Pod{Namespace: namespace, Name: "app", Node: node.Name})
	check(t, err)
	pod.Status.Phase = corev1.PodRunning
	_, err = shared.Client.CoreV1().Pods(namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	check(t, err)
	return namespace, k
}

// An upgrade is one of kubectl's two streaming protocols.
type upgrade struct {
	env    []string
	method string
}

// expectUsed looks in seawall's log, because kubectl falls back to SPDY silently.
func (u upgrade) expectUsed(t *testing.T, namespace, subresource string) {
	t.Helper()
	path := "/api/v1/namespaces/" + namespace + "/pods/app/" + subresource
	entry := waitForLog(t, sharedSeawall, path, func(e logEntry) bool { return e.Path == path })
	if entry.Method != u.method || entry.Code != http.StatusSwitchingProtocols {
		t.Errorf("seawall answered %s with %d, want %s and 101", entry.Method, entry.Code, u.method)
	}
}

// forEachUpgrade covers both kinds of caller too, since they travel differently.
func forEachUpgrade(t *testing.T, test func(*testing.T, upgrade, controlplane.Identity)) {
	operator := newAccount(t, shared)
	grant(t, shared, operator.user, authorizationv1.ResourceAttributes{Verb: "*", Resource: "*"})
	for name, u := range map[string]upgrade{
		"WebSocket": {[]string{"KUBECTL_REMOTE_COMMAND_WEBSOCKETS=true", "KUBECTL_PORT_FORWARD_WEBSOCKETS=true"}, http.MethodGet},
		"SPDY":      {[]string{"KUBECTL_REMOTE_COMMAND_WEBSOCKETS=false", "KUBECTL_PORT_FORWARD_WEBSOCKETS=false"}, http.MethodPost},
	} {
		t.Run(name+" with a certificate", func(t *testing.T) { test(t, u, shared.Admin) })
		t.Run(name+" with a token", func(t *testing.T) { test(t, u, operator.newToken(t)) })
	}
}

// streamPayload is larger than any buffer on the way.
var streamPayload = strings.Repeat("0123456789abcde\n", 16<<10)

func TestExec(t *testing.T) {
	t.Parallel()
	forEachUpgrade(t, func(t *testing.T, u upgrade, id controlplane.Identity) {
		namespace, _ := startPod(t)
		for _, at := range []controlplane.Endpoint{shared.Direct(), sharedSeawall.Endpoint} {
			got := newKubectl(t, at, id, u.env...).run(t, "exec -i app -n "+namespace+" -- exit 3", streamPayload)
			if got.stdout != streamPayload || !strings.HasPrefix(got.stderr, "exit 3\n") || got.status != 3 {
				t.Errorf("at %s: %d of %d bytes came back, with stderr %q and status %d; want status 3",
					at.URL, len(got.stdout), len(streamPayload), got.stderr, got.status)
			}
		}
		u.expectUsed(t, namespace, "exec")
	})
}

func TestExecIsStillAuthorized(t *testing.T) {
	namespace, _ := startPod(t)
	name := unique("viewer")
	grant(t, shared, name, authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"})
	viewer, args := newUser(t, shared, name), "exec app -n "+namespace+" -- true"
	want := newKubectl(t, shared.Direct(), viewer).run(t, args, "")
	if got := newKubectl(t, sharedSeawall.Endpoint, viewer).run(t, args, ""); got != want || !strings.Contains(got.stderr, "forbidden") {
		t.Errorf("through seawall %+v, directly %+v; want both forbidden", got, want)
	}
}

func TestPortForward(t *testing.T) {
	t.Parallel()
	forEachUpgrade(t, func(t *testing.T, u upgrade, id controlplane.Identity) {
		namespace, _ := startPod(t)
		// Seawall logs the stream only once this subtest has ended kubectl.
		t.Run("echo", func(t *testing.T) {
			forwarder := newKubectl(t, sharedSeawall.Endpoint, id, u.env...).start(t, "port-forward --address=127.0.0.1 app :80 -n "+namespace)
			var address string
			_, err := fmt.Sscanf(forwarder.nextLine(t), "Forwarding from %s", &address)
			check(t, err)
			for range 2 {
				expectEcho(t, address)
			}
		})
		u.expectUsed(t, namespace, "portforward")
	})
}

func expectEcho(t *testing.T, address string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	go func() { _, _ = io.WriteString(conn, streamPayload) }() // a failure shows in the read
	echo := make([]byte, len(streamPayload))
	_, err = io.ReadFull(conn, echo)
	check(t, err)
	if string(echo) != streamPayload {
		t.Error("the echo differs from what was sent")
	}
}

func TestLogsFollow(t *testing.T) {
	namespace, k := startPod(t)
	k.Log("started")
	logs := newKubectl(t, sharedSeawall.Endpoint, shared.Admin).start(t, "logs -f app -n "+namespace)
	logs.expectLine(t, "started")
	// Each line is written only after the last arrived, so buffering would hang.
	for _, line := range []string{"working", "done"} {
		k.Log(line)
		logs.expectLine(t, line)
	}
}
