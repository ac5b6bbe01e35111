package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const noPodLists = "rules:\n  - {name: no-pod-lists, match: {verbs: [list], resources: [pods], scope: cluster}, deny: {}}\n"

func TestGuardNeedsNoTrafficAndNoApiserver(t *testing.T) {
	api := startNetworkAPI(t)
	check(t, api.Stop())
	freeze(t)
	check(t, api.StartLive(t.Context()))
	operator, file := newCLI(api.Seawall), policyFile(t, noPodLists)

	const harm = `rule "no-pod-lists" would deny system:kube-scheduler`
	for _, command := range []string{"apply", "apply --dry-run", "validate --strict"} {
		operator.expectFailure(t, "policy "+command+" -f "+file, harm)
	}
	_, err := policyv1.NewPolicyServiceClient(api.dial(t, api.newAdmin(t))).ApplyPolicy(patientContext(t), &policyv1.ApplyPolicyRequest{Document: policyHeader + noPodLists})
	if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), harm) {
		t.Errorf("the API gave %v", err)
	}
	operator.expectRevisions(t, 0)

	operator.run(t, "policy apply --force -f "+file)
	operator.run(t, "policy apply -f "+file+" -f "+policyFile(t, "rules: [{name: unrelated, match: {users: [intruder]}, deny: {}}]"))
	operator.run(t, "policy rollback 0")
	if got := query(t, operator, "policy rollback 2", new(policyv1.RollbackPolicyResponse)); len(got.GetHarms()) != 1 || got.GetRevision().GetRules() != 2 {
		t.Errorf("a rollback to the harm gave %v, want it done and told of", got)
	}
}

func TestHarmfulPolicyFileIsLoadedWithAWarning(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, "--policy="+policyFile(t, noPodLists+"---\n"+policyHeader+denyDiscovery("second-document")))
	check(t, isDeniedBy(t, s, "second-document"))
	connect(t, s.Endpoint, shared.Admin).expect(t, http.StatusForbidden, get("/api/v1/pods"))
	if log := s.Log(); !strings.Contains(log, "COULD STOP THE CLUSTER") || !strings.Contains(log, "system:kube-scheduler (list pods)") {
		t.Errorf("the log has no warning:\n%s", log)
	}
}

func TestACandidateIsPreviewedOnRecentTraffic(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	operator, agent := newCLI(s), newAccount(t, shared)
	connect(t, s.Endpoint, agent.newToken(t)).do(t, get(configMapsPath(agent.namespace)))
	connect(t, s.Endpoint, sam).expect(t, http.StatusOK, discovery)
	file := policyFile(t, "rules: [{name: no-maps, match: {resources: [configmaps], namespaces: ["+agent.namespace+"], scope: namespace}, deny: {}}]")

	for command, wantStatus := range map[string]int{"policy diff": 1, "policy apply --dry-run": 0} {
		got := runToEnd(t, operator.command(t, command+" -f "+file), "")
		words := strings.Join(strings.Fields(got.stdout), " ")
		if got.status != wantStatus || !strings.Contains(words, "no-maps added "+agent.target()+" workloads 1") || strings.Contains(words, staticToken.User) {
			t.Errorf("%s gave %+v", command, got)
		}
	}
	explain := "explain --check --serviceaccount " + agent.target() + " " + configMapsPath(agent.namespace)
	operator.expectFailure(t, explain+" -f "+file, "would be denied")
	operator.run(t, explain)
	operator.expectRevisions(t, 0)
}

func TestValidateGoesByDiscovery(t *testing.T) {
	t.Parallel()
	operator := newCLI(startSeawall(t, shared))
	file := policyFile(t, "rules: [{name: typo, match: {users: [a], resources: [sprockets]}, deny: {}}]")
	operator.run(t, "policy validate --strict --offline -f "+file)
	eventually(t, func() error {
		if got := runToEnd(t, operator.command(t, "policy validate --strict -f "+file), ""); got.status != 1 || !strings.Contains(got.stderr, "does not serve") {
			return fmt.Errorf("validate gave %+v", got)
		}
		return nil
	})
	shipped := filepath.Join("..", "..", "deploy", "policies")
	operator.run(t, "policy validate --strict -f "+shipped)
	operator.run(t, "policy apply -f "+shipped)
}
