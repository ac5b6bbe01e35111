package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

// A cli runs seawall's own commands, with none of the caller's settings.
type cli struct {
	program string
	env     []string
}

// newCLI uses the admin socket, unless env names another SEAWALL_SERVER.
func newCLI(s *controlplane.Seawall, env ...string) cli {
	return cli{program: s.Program(), env: append([]string{"GORACE=" + os.Getenv("GORACE"), "SEAWALL_SERVER=" + s.AdminServer()}, env...)}
}

// command splits args at spaces.
func (c cli) command(t *testing.T, args string) *exec.Cmd {
	cmd := exec.CommandContext(patientContext(t), c.program, strings.Fields(args)...)
	cmd.Env = c.env
	return cmd
}

// run returns the output of a command that must succeed.
func (c cli) run(t *testing.T, args string) string {
	t.Helper()
	got := runToEnd(t, c.command(t, args), "")
	if got.status != 0 {
		t.Fatalf("seawall %s: status %d\n%s", args, got.status, got.stderr)
	}
	return got.stdout
}

func (c cli) expectFailure(t *testing.T, args, complaint string) {
	t.Helper()
	if got := runToEnd(t, c.command(t, args), ""); got.status != 1 || !strings.Contains(got.stderr, complaint) {
		t.Fatalf("seawall %s: status %d and %q, want 1 and %q", args, got.status, got.stderr, complaint)
	}
}

// query runs a command with "-o json", and returns into.
func query[M proto.Message](t *testing.T, c cli, args string, into M) M {
	t.Helper()
	check(t, protojson.Unmarshal([]byte(c.run(t, args+" -o json")), into))
	return into
}

// patientApply forces, since a test may well deny what a cluster needs. With the race detector
// on a busy machine, checking a large policy outlasts the usual timeout.
var patientApply = fmt.Sprintf("policy apply --force --timeout %s -f ", patience)

func (c cli) apply(t *testing.T, body string) {
	t.Helper()
	c.run(t, patientApply+policyFile(t, body))
}

func (c cli) blocks(t *testing.T) []*policyv1.Block {
	t.Helper()
	return query(t, c, "block list", new(policyv1.ListBlocksResponse)).GetBlocks()
}

func (c cli) revisions(t *testing.T) []*policyv1.Revision {
	t.Helper()
	return query(t, c, "policy history", new(policyv1.ListRevisionsResponse)).GetRevisions()
}

func (c cli) changes(t *testing.T) []*policyv1.Change {
	t.Helper()
	return query(t, c, "audit", new(policyv1.ListChangesResponse)).GetChanges()
}

const policyHeader = "apiVersion: seawall.dev/v1alpha1\nkind: Policy\n"

func policyFile(t *testing.T, body string) (path string) {
	t.Helper()
	return tempFile(t, []byte(policyHeader+body))
}

func tempFile(t *testing.T, content []byte) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

// target names the account as commands and policies do.
func (a account) target() string { return a.namespace + "/default" }

// discovery is open to every authenticated caller, so a test needs no grant.
var discovery = get("/api")

// isToldToWait checks the message too, since seawall has many reasons for a 429.
func (r response) isToldToWait(why string) error {
	if !strings.Contains(string(r.body), why) {
		return fmt.Errorf("got %s, want a 429 that says %q", r, why)
	}
	return r.isRefusal(http.StatusTooManyRequests)
}
