package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/summerwind/h2spec"
	h2config "github.com/summerwind/h2spec/config"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
)

// signedIn returns a port on which HTTP/2 without TLS reaches seawall as a user, since a stranger's
// connection is sent away at its first request.
func signedIn(t *testing.T, to controlplane.Endpoint, id controlplane.Identity) int {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	config := tlsConfig(to, id)
	config.NextProtos = []string{"h2"}
	go func() {
		for plain, err := listener.Accept(); err == nil; plain, err = listener.Accept() {
			go func() {
				defer plain.Close()
				if secure, err := tls.Dial("tcp", to.Address(), config); err == nil {
					go func() { _, _ = io.Copy(secure, plain); secure.Close() }()
					_, _ = io.Copy(plain, secure)
				}
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestHTTP2ConformsToH2spec(t *testing.T) {
	s := startSeawall(t, shared)
	passed, err := h2spec.Run(&h2config.Config{
		Host: "127.0.0.1", Port: signedIn(t, s.Endpoint, shared.Admin), Path: "/version", Strict: true, Timeout: 10 * time.Second, MaxHeaderLen: 4000,
	})
	if check(t, err); !passed {
		t.Error("h2spec has printed what failed")
	}
}

func TestIdleWatchesKeepNoGoroutines(t *testing.T) {
	const watchesOfEach, mostBatches = 40, 8
	s := startMirror(t, shared, controlplane.SeawallOptions{Flags: []string{"--mirror=services"}}, 2)
	owner, id := newReader(t, shared, authorizationv1.ResourceAttributes{Resource: "services"})
	c, services := connect(t, s.Endpoint, id), "/api/v1/namespaces/"+owner.namespace+"/services"
	check(t, c.do(t, get(services)).is(http.StatusOK))
	var open []openWatch
	// Replays that overlap each take a goroutine, which is kept for later requests. So batches are
	// opened until one finds those free, which it never would if idle watches kept them.
	eventually(t, func() error {
		before := metric(t, s, "go_goroutines", nil)
		for range watchesOfEach {
			open = append(open, c.watch(t, services+"?watch=1&resourceVersion=0"))
			// The mirror leaves a parameter that it does not know to the apiserver.
			open = append(open, c.watch(t, services+"?watch=1&resourceVersion=0&unknown"))
		}
		waitForMetric(t, s, "seawall_mirror_copy_watches", nil, len(open)/2)
		more := metric(t, s, "go_goroutines", nil) - before
		if more <= watchesOfEach/2 {
			return nil
		}
		err := fmt.Errorf("%d more watches have %d more goroutines", 2*watchesOfEach, more)
		if len(open) == mostBatches*2*watchesOfEach {
			t.Fatal(err)
		}
		return err
	})
	late := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	_, err := shared.Client.CoreV1().Services(owner.namespace).Create(t.Context(), late, metav1.CreateOptions{})
	check(t, err)
	for _, w := range open {
		w.expectAdded(t, "late")
	}
}
