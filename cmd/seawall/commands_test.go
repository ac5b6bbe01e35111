package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	agentImpact = `impact {hits {workload: "system:serviceaccount:telemetry:agent" level: "workloads" clients: 500 watches: 3}
		workloads: 1 clients: 500 watches: 3} `
	agentTarget = `target {kind: TARGET_KIND_SERVICE_ACCOUNT name: "telemetry/agent"} `
	agentBlock  = agentTarget + `duration {seconds: 1800} reason: "storm" `
)

func TestCommands(t *testing.T) {
	type list = []string
	added := func(s string) proto.Message { return parse(t, new(policyv1.AddBlockResponse), s) }
	started := parse(t, new(policyv1.StartLockdownResponse), agentImpact+`lockdown {state: LOCKDOWN_STATE_ON}`)
	denied := parse(t, new(policyv1.ExplainResponse), `verdict: VERDICT_DENIED level: "workloads" level_reason: "an account" heavy: true
		cost {nanos: 290000000} upstream_group: "bulk" rules {name: "a" actions: "deny"} rules {name: "b" actions: "limit" observe: true}`)
	rolledBack := parse(t, new(policyv1.RollbackPolicyResponse), `changed: true revision {number: 5 rules: 1}`)
	for _, tt := range []struct {
		args              string
		response          proto.Message
		code              int
		requests, phrases list
	}{
		{"block sa telemetry/agent --reason storm", added(agentImpact + "block {" + agentTarget + "}"), 0,
			list{agentBlock + "dry_run: true", agentBlock}, list{"telemetry/agent workloads 500 3", "Blocked serviceaccount telemetry/agent for 30m"}},
		{"block serviceaccount system:serviceaccount:telemetry:agent --reason storm --dry-run", added(agentImpact), 0,
			list{agentBlock + "dry_run: true"}, list{"500 clients of 1 workload", "nothing was changed"}},
		{"block sa telemetry/agent --reason storm -o json", added(""), 0,
			list{agentBlock + "dry_run: true", agentBlock}, list{"hits nobody", "typo"}},
		{"block sa telemetry/agent --reason storm", added(agentImpact + "needs_force: true"), 1,
			list{agentBlock + "dry_run: true"}, list{"telemetry/agent workloads", "nothing was blocked", "--force"}},
		{"block sa telemetry/agent --reason storm --force", added(agentImpact + "needs_force: true"), 0,
			list{agentBlock + "force: true dry_run: true", agentBlock + "force: true"}, list{"Blocked"}},
		{"block user-agent curl/* --for 1m --dry-run", added(""), 0,
			list{`target {kind: TARGET_KIND_USER_AGENT name: "curl/*"} duration {seconds: 60} reason: "dry run" dry_run: true`}, nil},
		{"block list", new(policyv1.ListBlocksResponse), 0, list{""}, list{"Nobody is blocked"}},
		{"block list -o json", new(policyv1.ListBlocksResponse), 0, list{""}, list{`"blocks": []`}},
		{"unblock sa telemetry/agent --reason fixed", new(policyv1.RemoveBlockResponse), 0,
			list{agentTarget + `reason: "fixed"`}, list{"Unblocked serviceaccount telemetry/agent"}},
		{"lockdown --reason etcd", started, 0, list{`reason: "etcd" dry_run: true`, `reason: "etcd"`}, list{"telemetry/agent", "on until lifted"}},
		{"lockdown --reason etcd --for 1m --dry-run", started, 0, list{`reason: "etcd" duration {seconds: 60} dry_run: true`}, list{"Dry run"}},
		{"lockdown lift --reason over", parse(t, new(policyv1.LiftLockdownResponse), "lockdown {state: LOCKDOWN_STATE_READMITTING}"), 0,
			list{`reason: "over"`}, list{"gradually"}},
		{"lockdown status", new(policyv1.GetLockdownResponse), 0, list{""}, list{"Lockdown is off"}},
		{"explain /api/v1/pods --serviceaccount a/b --group x,y", denied, 0,
			list{`method: "GET" path: "/api/v1/pods" user: "system:serviceaccount:a:b"
				groups: ["x,y", "system:serviceaccounts", "system:serviceaccounts:a", "system:authenticated"]`},
			list{"Verdict: denied", "workloads (an account)", "290ms, heavy", "Route: bulk", "a: deny b: limit (observed only)"}},
		{"explain delete /x --user u --user-agent ua --source ::1 --accept a --body {} --storm --check", denied, 1,
			list{`method: "DELETE" path: "/x" user: "u" groups: "system:authenticated" user_agent: "ua" source: "::1" accept: "a" body: "{}" storm: true`},
			list{"Verdict: denied", "would be denied"}},
		{"explain /x --check", &policyv1.ExplainResponse{Verdict: policyv1.Verdict_VERDICT_ADMITTED}, 0,
			list{`method: "GET" path: "/x"`}, list{"admitted", "Cost: not shown"}},
		{"policy rollback", rolledBack, 0, list{""}, list{"Revision 5 is in force, with 1 rule."}},
		{"policy rollback 0 --if-revision 4 --dry-run --reason r", rolledBack, 0,
			list{`revision: 0 expected_revision: 4 dry_run: true reason: "r"`}, list{"would make revision 5"}},
		{"policy get --revision 0", parse(t, new(policyv1.GetPolicyResponse), `revision {document: "rules: []"}`), 0, list{"revision: 0"}, list{"rules: []"}},
		{"cache flush --reason leak", new(policyv1.FlushCacheResponse), 0, list{`reason: "leak"`}, list{"Flushed"}},
		{"top", parse(t, new(policyv1.TopResponse), `usage {workload: "system:serviceaccount:a:b" level: "storms" shape: "list pods" cost: 14.5 storm: true}`), 0,
			list{"limit: 50"}, list{"a/b storms 14.5", "! list pods"}},
	} {
		t.Run(tt.args, func(t *testing.T) {
			server := answering(tt.response).onSocket(t)
			seawall(t, tt.args, "").want(t, tt.code, tt.phrases...)
			server.wantRequests(t, tt.requests...)
		})
	}
}

func TestMistakesReachNoServer(t *testing.T) {
	server := answering(nil).onSocket(t)
	for args, phrase := range map[string]string{
		"blok":                                     "unknown command",
		"policy aply":                              "unknown command",
		"cache flsh":                               "unknown command",
		"completion ksh":                           "unknown command",
		"help blok":                                "unknown command",
		"help policy aply":                         "unknown command",
		"lockdown lfit --reason r":                 "unknown command",
		"block lst":                                "a kind and a name",
		"block pod a --reason r":                   "serviceaccount, user, group, namespace, user-agent, source",
		"block user a":                             "--reason is required",
		"block user a --reason \xff":               "UTF-8",
		"block user a --reason r -o xml":           "json or yaml",
		"cache flush -o xml":                       "json or yaml",
		"lockdown":                                 "--reason is required",
		"lockdown --reason r --for 0":              "above zero",
		"explain pods":                             "starts with /",
		"explain /x --serviceaccount agent":        "NAMESPACE/NAME",
		"explain /x --serviceaccount a/b --user u": "not both",
		"explain /x --group g":                     "needs --user",
		"policy apply -f -":                        "empty",
		"policy rollback last":                     "must be a number",
		"top --limit 0":                            "between 1",
		"top --timeout 0":                          "above zero",
		"top --server admin.sock":                  "unix://PATH or HOST:PORT",
		"top --server unix://":                     "unix://PATH or HOST:PORT",
		"top --token-file token":                   "for --server HOST:PORT",
	} {
		seawall(t, args, "").want(t, 1, phrase)
	}
	server.wantRequests(t)
}

func TestOtherPeoplesTextStaysText(t *testing.T) {
	const (
		hostile = `"a\x1b[2J\r\n\u009b\u202e\x7fz"`
		change  = `change {who: X reason: X action: X}`
		impact  = `impact {hits {workload: X level: X}}`
		block   = `{target {kind: TARGET_KIND_USER name: X} ` + change + `}`
	)
	for args, tt := range map[string]struct {
		response proto.Message
		content  string
	}{
		"top": {new(policyv1.TopResponse), `usage {workload: X level: X shape: X} storms {workload: X shape: X}
			upstreams {host: X group: X problem: X} lockdown {state: LOCKDOWN_STATE_ON ` + change + `} blocks ` + block},
		"block user u --reason r": {new(policyv1.AddBlockResponse), impact + " block " + block},
		"block list":              {new(policyv1.ListBlocksResponse), "blocks " + block},
		"lockdown --reason r":     {new(policyv1.StartLockdownResponse), impact + " lockdown {" + change + "}"},
		"explain /":               {new(policyv1.ExplainResponse), `message: X user: X shape: X level_reason: X rules {name: X actions: X}`},
		"policy history":          {new(policyv1.ListRevisionsResponse), "revisions {" + change + "}"},
		"policy rollback":         {new(policyv1.RollbackPolicyResponse), "harms {message: X}"},
		"audit":                   {new(policyv1.ListChangesResponse), "changes {reason: X}"},
	} {
		t.Run(args, func(t *testing.T) {
			answering(parse(t, tt.response, strings.ReplaceAll(tt.content, ": X", ": "+hostile))).onSocket(t)
			seawall(t, args, "").want(t, 0, `a\x1b[2J\r\n\u009b\u202e\x7fz`)
			for _, output := range []string{"", " -o json", " -o yaml"} {
				printed := seawall(t, args+output, "").stdout
				if strings.ContainsAny(printed, "\x1b\r\u009b\u202e\x7f") {
					t.Errorf("%q printed %q", output, printed)
				}
				if output == "" {
					continue
				}
				decoded := tt.response.ProtoReflect().New().Interface()
				document, err := yaml.YAMLToJSON([]byte(printed))
				if err != nil || protojson.Unmarshal(document, decoded) != nil || !proto.Equal(decoded, tt.response) {
					t.Errorf("%q is not faithful: %s, %v", output, printed, err)
				}
			}
		})
	}
}

func TestCompletion(t *testing.T) {
	blocks := parse(t, new(policyv1.ListBlocksResponse), "blocks {"+agentTarget+`} blocks {target {kind: TARGET_KIND_USER name: "u"}}
		blocks {target {kind: TARGET_KIND_USER name: "\x1b[2J"}} blocks {target {kind: TARGET_KIND_USER name: "$(id)"}}`)
	revisions := parse(t, new(policyv1.ListRevisionsResponse), "revisions {number: 1} revisions {number: 2}")
	top := parse(t, new(policyv1.TopResponse), `usage {workload: "system:serviceaccount:a:b"} usage {workload: "system:serviceaccount:a:c"}`)
	for _, tt := range []struct {
		args     string
		response proto.Message
		want     string
	}{
		{"unblock", blocks, "serviceaccount user group namespace user-agent source"},
		{"unblock sa", blocks, "telemetry/agent"},
		{"unblock user", blocks, "u"},
		{"unblock --server unix://lost.sock user", blocks, ""},
		{"block sa", top, "a/b a/c"},
		{"block namespace", top, "a"},
		{"policy rollback", revisions, "1 2"},
		{"policy get --revision", revisions, "1 2"},
		{"top -o", top, "json yaml"},
	} {
		t.Run(tt.args, func(t *testing.T) {
			answering(tt.response).onSocket(t)
			words := strings.Fields(seawall(t, cobra.ShellCompNoDescRequestCmd+" "+tt.args+" ", "").stdout)
			if got := strings.Join(words[:len(words)-1], " "); got != tt.want {
				t.Errorf("completions = %q, want %q", got, tt.want)
			}
		})
	}
}
