package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

// A daemonSet's pods are made by the test, since no controller runs.
type daemonSet struct {
	*appsv1.DaemonSet
	account
}

func newDaemonSet(t *testing.T, cp *controlplane.ControlPlane) daemonSet {
	t.Helper()
	workload, app := newAccount(t, cp), map[string]string{"app": "agent"}
	grant(t, cp, workload.user, listConfigMaps)
	set, err := cp.Client.AppsV1().DaemonSets(workload.namespace).Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: app},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: app}, Spec: podSpecOf("agent")},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	return daemonSet{set, workload}
}

func podSpecOf(image string) corev1.PodSpec {
	return corev1.PodSpec{ServiceAccountName: "default", Containers: []corev1.Container{{Name: "main", Image: image}}}
}

func (d daemonSet) newPods(t *testing.T, s *controlplane.Seawall, count int, image string) (fleet []*client) {
	t.Helper()
	revision := map[string]string{appsv1.ControllerRevisionHashLabelKey: unique("revision")}
	for range count {
		pod, err := d.cp.Client.CoreV1().Pods(d.namespace).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				GenerateName: "agent-", Labels: revision,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d.DaemonSet, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))},
			},
			Spec: podSpecOf(image),
		}, metav1.CreateOptions{})
		check(t, err)
		token, err := d.cp.PodToken(t.Context(), pod)
		check(t, err)
		fleet = append(fleet, connect(t, s.Endpoint, token))
	}
	return fleet
}

// waitForEvent returns the only one with a reason, selected as by "kubectl describe".
func (d daemonSet) waitForEvent(t *testing.T, reason string) (event corev1.Event) {
	t.Helper()
	eventually(t, func() error {
		found, err := d.cp.Client.CoreV1().Events(d.namespace).List(t.Context(), metav1.ListOptions{
			FieldSelector: fmt.Sprintf("involvedObject.kind=DaemonSet,involvedObject.name=agent,involvedObject.uid=%s,reason=%s", d.UID, reason),
		})
		if err != nil || len(found.Items) != 1 {
			return fmt.Errorf("want one Event of %s, got %v, %w", reason, found, err)
		}
		event = found.Items[0]
		return nil
	})
	return event
}

func TestAStormsOwnerIsNamedAndTold(t *testing.T) {
	const calmImage, stormingImage, remedy = "agent:1", "agent:2\x1b[2J<script>", "List once and then watch"
	check(t, shared.GrantOwners(t.Context()))
	s := startSeawall(t, shared, "--policy="+policyFile(t, "storms: {minCostPerSecond: "+modestStorm+"}"))
	command, set, list := newCLI(s), newDaemonSet(t, shared), get(configMapsPath(heavyCollection(t)))
	calm, fleet := set.newPods(t, s, 1, calmImage)[0], set.newPods(t, s, agents, stormingImage)
	calm.expect(t, http.StatusOK, get("/version"))
	pollUntilDone(t, fleet[1:], list)

	event := set.waitForEvent(t, "APIRequestStorm")
	if event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, remedy) || !strings.Contains(event.Message, calmImage+" do not") || strings.Contains(event.Message, "\x1b") {
		t.Errorf("the Event is %+v", event)
	}
	waitForLog(t, s, "the owner", func(e logEntry) bool { return e.Msg == "storm's owner found" })
	owner := query(t, command, "top --once", new(policyv1.TopResponse)).GetStorms()[0].GetOwner()
	if owner.GetKind() != "DaemonSet" || len(owner.GetImages()) != 1 || !slices.Equal(owner.GetOtherImages(), []string{calmImage}) || owner.GetSince().AsTime().Before(set.CreationTimestamp.Time) {
		t.Errorf("the owner is %v", owner)
	}
	for _, args := range []string{"top --once", "events --since 1h --once", "report", "report -o html"} {
		eventually(t, func() error {
			got := command.run(t, args)
			if !strings.Contains(got, "DaemonSet "+set.namespace+"/agent, image agent:2") || strings.Contains(got, "\x1b") || strings.HasSuffix(args, "html") && strings.Contains(got, "<script") {
				return fmt.Errorf("%s printed:\n%s", args, got)
			}
			return nil
		})
	}
	if got := command.run(t, "explain --serviceaccount "+set.namespace+"/default "+list.path); !strings.Contains(got, remedy) {
		t.Errorf("explain printed:\n%s", got)
	}

	warned := func(c *client, r request) bool { return strings.Contains(c.do(t, r).header.Get("Warning"), remedy) }
	eventually(t, func() error {
		if !warned(fleet[0], list) {
			return errors.New("a storming client gets no Warning")
		}
		return nil
	})
	fleet[0].waitFor(t, http.StatusOK, list)
	if warned(fleet[0], list) || warned(connect(t, s.Endpoint, shared.Admin), list) {
		t.Error("a client is warned again after it was served, or outside the storm")
	}
	if again := set.waitForEvent(t, "APIRequestStorm"); again.ResourceVersion != event.ResourceVersion {
		t.Errorf("the Event was updated at once: %+v", again)
	}
}

func TestABlockedOwnerIsToldTheReason(t *testing.T) {
	t.Parallel()
	check(t, shared.GrantOwners(t.Context()))
	s := startSeawall(t, shared)
	set := newDaemonSet(t, shared)
	pod := set.newPods(t, s, 1, "agent:1")[0]
	newCLI(s).run(t, "block serviceaccount "+set.namespace+"/default --for 5m --reason ask-the-platform-team")
	check(t, pod.do(t, get(configMapsPath(set.namespace))).isRefusal(http.StatusTooManyRequests))
	if event := set.waitForEvent(t, "APIRequestsBlocked"); !strings.Contains(event.Message, "ask-the-platform-team") {
		t.Errorf("the Event is %+v", event)
	}
}

func TestWithoutTheGrantOwnersAreOnlyMissed(t *testing.T) {
	t.Parallel()
	cp := startControlPlane(t, controlplane.Options{})
	s := startSeawall(t, cp)
	if !slices.ContainsFunc(diagnose(t, s).Findings, func(f doctorFinding) bool {
		return f.Check == "owners" && f.Result == "warning" && strings.Contains(f.Remedy, "rbac-owners.yaml")
	}) {
		t.Error("doctor does not miss the grant")
	}
	set := newDaemonSet(t, cp)
	pod := set.newPods(t, s, 1, "agent:1")[0]
	pod.expect(t, http.StatusOK, get(configMapsPath(set.namespace)))
	newCLI(s).run(t, "block serviceaccount "+set.namespace+"/default --for 5m --reason test")
	waitForLog(t, s, "the missing grant", func(e logEntry) bool { return strings.Contains(e.Msg, "rbac-owners.yaml") })
	connect(t, s.Endpoint, cp.Admin).expect(t, http.StatusOK, get(configMapsPath(set.namespace)))
}
