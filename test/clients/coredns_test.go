//go:build extended

package clients

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
)

var outageLength = flag.Duration("outage", 5*time.Minute, "how long the apiserver is away before CoreDNS starts")

func TestCoreDNSStartsWhileNoApiserverAnswers(t *testing.T) {
	for _, outage := range []string{"dead", "frozen"} {
		t.Run(outage, func(t *testing.T) {
			t.Parallel()
			testCoreDNS(t, outage == "frozen")
		})
	}
}

func testCoreDNS(t *testing.T, frozen bool) {
	const within = 10 * time.Second
	ctx := t.Context()
	cp, err := controlplane.Start(ctx, controlplane.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, cp.Stop()) })
	s := &site{ControlPlane: cp}
	check(t, cp.CreateNamespace(ctx, apps))
	check(t, cp.Apply(ctx, []byte(grants)))
	check(t, cp.GrantMirror(ctx))
	seawall, err := cp.StartSeawall(ctx, controlplane.SeawallOptions{Flags: []string{
		"--mirror=pods,services,endpointslices.discovery.k8s.io,namespaces", "--mirror-stale-for=1h", "--mirror-stale-users=system:serviceaccount:apps:default",
	}})
	check(t, err)
	newService := func(name string) (ip string) {
		service, err := cp.Client.CoreV1().Services(apps).Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{})
		check(t, err)
		return service.Spec.ClusterIP
	}
	before, dir := newService("before"), t.TempDir()
	// Seawall meets another pod, and never that of CoreDNS.
	another, err := seawall.Clientset(s.newToken(t, apps))
	check(t, err)
	eventually(t, func() error {
		_, err := another.CoreV1().Services(apps).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err == nil && (strings.Count(seawall.Log(), "mirror opened a copy") < 8 || !strings.Contains(seawall.Log(), "prepared for an outage")) {
			err = fmt.Errorf("seawall is not prepared:\n%s", seawall.Log())
		}
		return err
	})
	check(t, seawall.WriteKubeconfig(filepath.Join(dir, "kubeconfig"), s.newToken(t, apps)))
	s.at = seawall.Endpoint
	old := s.inPod(t, tool(t, "clients/bin/go2022"), "-read-only")

	apiserver := cp.APIServers[0]
	if frozen {
		check(t, apiserver.Freeze())
		t.Cleanup(func() { check(t, apiserver.Thaw()) })
	} else {
		apiserver.Kill()
	}
	time.Sleep(*outageLength)
	started, answers := time.Now(), startCoreDNS(t, dir)
	answers("before", before)
	took := time.Since(started)
	if t.Logf("CoreDNS answered after %s", took.Round(time.Millisecond)); took > within {
		t.Errorf("that is over %s", within)
	}
	informer := start(t, "client-go of 2022", old)
	eventually(t, func() error {
		known, err := informer.known()
		if err == nil && strings.Count(known, "client-") < 3 {
			err = fmt.Errorf("%s has printed:\n%s", informer.name, known)
		}
		return err
	})
	if frozen {
		check(t, apiserver.Thaw())
	} else {
		check(t, apiserver.Start(ctx))
	}
	answers("after", newService("after"))
}

// startCoreDNS returns what waits until it has a Service's address.
func startCoreDNS(t *testing.T, dir string) (answers func(service, ip string)) {
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	address := free.Addr().(*net.TCPAddr)
	check(t, free.Close())
	check(t, os.WriteFile(filepath.Join(dir, "Corefile"),
		fmt.Appendf(nil, "cluster.local:%d {\nbind 127.0.0.1\nkubernetes cluster.local {\nkubeconfig kubeconfig\n}\n}\n", address.Port), 0o600))
	coreDNS := exec.CommandContext(t.Context(), tool(t, "coredns"))
	coreDNS.Dir, coreDNS.Stdout, coreDNS.Stderr = dir, t.Output(), t.Output()
	check(t, coreDNS.Start())
	t.Cleanup(func() { _ = coreDNS.Wait() }) // it is killed
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address.String())
	}}
	return func(service, ip string) {
		eventually(t, func() error {
			got, err := resolver.LookupHost(t.Context(), service+".apps.svc.cluster.local.")
			if err == nil && got[0] != ip {
				err = fmt.Errorf("%s has %v, want %s", service, got, ip)
			}
			return err
		})
	}
}
