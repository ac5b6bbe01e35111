//go:build extended

// Package clients tries clients that are not today's client-go, each with in-cluster
// configuration and its library's defaults.
package clients

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
)

func TestClients(t *testing.T) {
	for _, mirror := range []string{"off", "pods"} {
		t.Run("mirror="+mirror, func(t *testing.T) {
			s := newSite(t, "--mirror="+mirror)
			early := s.startFollowers(t)
			t.Run("calm", func(t *testing.T) { s.expectAllToWork(t, early) })
			t.Run("starting amid their own workload's mass start", func(t *testing.T) {
				s.massStart(t)
				s.expectAllToWork(t, append(s.startFollowers(t), early...))
				if refused := s.metric(t, "seawall_admission_rejected_requests_total", nil); refused > 0 {
					t.Errorf("seawall refused %.0f requests:\n%.3000s", refused, s.seawalls[0].Log())
				}
			})
			t.Run("starting in a storm", func(t *testing.T) {
				s.storm(t)
				s.expectAllToWork(t, append(s.startFollowers(t), early...))
			})
			if served := s.metric(t, "seawall_mirror_requests_total", controlplane.Labels{"result": "served"}); (served > 0) != (mirror != "off") {
				t.Errorf("the mirror answered %.0f requests", served)
			}
			for i := range s.seawalls {
				t.Run(fmt.Sprintf("seawall %d restarts", i), func(t *testing.T) {
					check(t, s.seawalls[i].Restart(t.Context()))
					s.expectAllToWork(t, early)
				})
				t.Run(fmt.Sprintf("apiserver %d restarts", i), func(t *testing.T) {
					check(t, s.APIServers[i].Restart(t.Context()))
					s.expectAllToWork(t, early)
				})
			}
			t.Run("blocked", s.expectToolsToSayWhy)
		})
	}
}

func (s *site) helmUpgrade(t *testing.T, marker string) *exec.Cmd {
	return s.inPod(t, tool(t, "helm"), "upgrade", "--install", "app", "testdata/chart", "--namespace", apps, "--set", "marker="+marker)
}

func (s *site) expectAllToWork(t *testing.T, followers []*follower) {
	// The first may come with a load, but the second is an event.
	var marker string
	for range 2 {
		marker = s.newMarker(t)
		for _, f := range followers {
			f.expect(t, marker)
		}
	}
	if output, err := s.helmUpgrade(t, marker).CombinedOutput(); err != nil {
		t.Fatalf("helm: %v\n%s", err, output)
	}
	installed, err := s.Client.CoreV1().ConfigMaps(apps).Get(t.Context(), "from-helm", metav1.GetOptions{})
	if check(t, err); installed.Data["marker"] != marker {
		t.Errorf("helm installed %v, want %s", installed.Data, marker)
	}
}

func (s *site) expectToolsToSayWhy(t *testing.T) {
	const reason = "it lists all pods from every node"
	for _, seawall := range s.seawalls {
		block := exec.CommandContext(t.Context(), seawall.Program(), "block", "namespace", apps, "--reason", reason, "--server", seawall.AdminServer())
		if output, err := block.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	for name, cmd := range map[string]*exec.Cmd{
		"helm upgrade":       s.helmUpgrade(t, "blocked"),
		"kubectl get":        s.inPod(t, s.Tools.Kubectl, "get", "pods"),
		"kubectl get -w":     s.inPod(t, s.Tools.Kubectl, "get", "pods", "-w"),
		"kubectl auth can-i": s.inPod(t, s.Tools.Kubectl, "auth", "can-i", "list", "pods"),
	} {
		began := time.Now()
		output, err := cmd.CombinedOutput()
		t.Logf("%s ended after %s:\n%.400s", name, time.Since(began).Round(10*time.Millisecond), output)
		if err == nil || !strings.Contains(string(output), reason) {
			t.Errorf("%s: %v, want a failure with the block's reason", name, err)
		}
	}
}
