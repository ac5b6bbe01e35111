package e2e

import (
	"os/user"
	"strings"
	"testing"
	"time"
)

func TestAuditShowsWhoWhenAndWhy(t *testing.T) {
	t.Parallel()
	api := startNetworkAPI(t)
	account, err := user.Current()
	check(t, err)
	local, remote := newCLI(api.Seawall), api.cli(t, api.newAdmin(t))
	steps := []struct {
		by                         cli
		who, command, reason, verb string
	}{
		{local, account.Username, "policy apply --force -f " + policyFile(t, denyDiscovery("first")), "a-trial", "apply"},
		{remote, adminName, "policy rollback", "too-strict", "roll back"},
		{remote, adminName, "block user exporter", "too-eager", "block user exporter"},
		{local, account.Username, "unblock user exporter", "mended", "unblock user exporter"},
		{local, account.Username, "lockdown", "outage", "start lockdown"},
		{remote, adminName, "lockdown lift", "over", "lift lockdown"},
		{remote, adminName, "cache flush", "leak", "flush cache"},
	}
	began := time.Now()
	for _, step := range steps {
		step.by.run(t, step.command+" --reason "+step.reason)
	}
	local.run(t, "block user exporter --dry-run")

	api.Kill()
	start(t, api.Seawall)
	changes := local.changes(t)
	if len(changes) != len(steps) {
		t.Fatalf("the audit is %v, want %d changes", changes, len(steps))
	}
	for i, step := range steps {
		got := changes[i]
		if !strings.HasPrefix(got.GetWho(), step.who+" ") || got.GetReason() != step.reason ||
			!strings.HasPrefix(got.GetAction(), step.verb) || got.GetTime().AsTime().Before(began) {
			t.Errorf("%q by %s for %q is recorded as %v", step.command, step.who, step.reason, got)
		}
	}
}
