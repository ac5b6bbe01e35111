package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"seawall.dev/seawall/test/controlplane"
)

func TestOperatorsSeeTheMirror(t *testing.T) {
	a, token := newReader(t, shared, authorizationv1.ResourceAttributes{Resource: "pods"})
	// Seawall is not granted the second, and the third does not exist.
	const listed = "--mirror=pods,limitranges,nothings.example.com"
	// The grant that ships has EndpointSlices, which doctor's other tests need seawall to lack.
	for _, verb := range []string{"list", "watch"} {
		grant(t, shared, controlplane.SeawallUser, authorizationv1.ResourceAttributes{Verb: verb, Resource: "pods"})
		grant(t, shared, controlplane.SeawallUser, authorizationv1.ResourceAttributes{Verb: verb, Group: "apps", Resource: "deployments"})
	}
	s := startSeawall(t, shared, listed)
	waitForCopies(t, s, "open", 2)
	reader, cli := connect(t, s.Endpoint, token), newCLI(s)
	shows := func(t *testing.T, args string, patterns ...string) {
		t.Helper()
		eventually(t, func() error {
			got := cli.run(t, args)
			for _, pattern := range patterns {
				if !regexp.MustCompile(pattern).MatchString(got) {
					return fmt.Errorf("seawall %s lacks %q:\n%s", args, pattern, got)
				}
			}
			return nil
		})
	}
	const anyPods = "/api/v1/pods?resourceVersion=0"

	t.Run("top", func(t *testing.T) {
		waitForCopies(t, s, "forbidden", 2)
		eventually(t, func() error { return reader.do(t, get(anyPods)).isMirrored() })
		if !reader.record(t, get(anyPods+"&watch=1")).mirrored {
			t.Fatal("the watch was forwarded")
		}
		reader.record(t, get(anyPods+"&watch=1&fieldSelector=spec.restartPolicy=Never"))
		reader.record(t, get(anyPods+"&watch=1&pretty=false"))
		reader.expect(t, http.StatusOK, get(anyPods))
		shows(t, "top --once", `pods v1 json  open, \d+ objects?, \S+ bytes, lag \S+, 1 watch\n`, `limitranges v1 json  forbidden: .*"seawall"`,
			`nothings.example.com  not-served`, ` 50% parameter .*pods`, `  0% selector .*pods`, `\nselector +forwarded: `)
	})

	t.Run("explain", func(t *testing.T) {
		explain := "explain --serviceaccount " + a.target() + " "
		shows(t, explain+anyPods, `Mirror: +answered from memory`, `Copy: +pods v1 json  open`)
		shows(t, explain+anyPods+" --accept application/vnd.kubernetes.protobuf", `Copy: +pods v1 protobuf  open`)
		shows(t, explain+anyPods+" --accept application/yaml", `Mirror: +forwarded: only compact JSON.*\nRules:`)
	})

	t.Run("doctor", func(t *testing.T) {
		auditLog := filepath.Join(t.TempDir(), "audit.log")
		d := diagnose(t, s, listed+",auto", "--mirror-audit-log="+auditLog, "--memory-limit=512Mi")
		d.want(t, "mirror-access", "ok", "pods: seawall may copy it")
		d.want(t, "mirror-access", "failed", "limitranges: the user of --kubeconfig may not list or watch it")
		d.want(t, "mirror-access", "failed", "nothings.example.com: the apiserver itself serves no such")
		d.want(t, "mirror-access", "ok", "deployments.apps")
		d.want(t, "mirror-access", "ok", "secrets: the user of --kubeconfig may not")
		d.want(t, "mirror-memory", "ok", "share is 205 MiB")
		d.want(t, "mirror-audit", "ok", auditLog)
		if _, err := os.Stat(auditLog); !os.IsNotExist(err) {
			t.Errorf("doctor made the audit log: %v", err)
		}
	})
}
