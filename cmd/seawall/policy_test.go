package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const goodPolicy = "# café\napiVersion: seawall.dev/v1alpha1\nkind: Policy\nrules: [{name: r, match: {}, deny: {}}]"

func TestPolicyValidate(t *testing.T) {
	for _, tt := range []struct {
		args, input, want string
		fails             bool
	}{
		{"-f ../../deploy/policies/fencing.yaml", "", "is valid. Rules: 2", false},
		{"-f - -o json", goodPolicy, `"deny": {}`, false},
		{"-f - -o yaml", goodPolicy, "- name: r", false},
		{"-f - -o xml", goodPolicy, "json or yaml", true},
		{"-f -", goodPolicy + "\n\"\\e[2J\": 1", `"\x1b[2J"`, true},
		{"-f lost.yaml", "", "no such file", true},
		{"", "", "filename", true},
	} {
		var out bytes.Buffer
		cmd := newRootCommand()
		cmd.SetArgs(strings.Fields("policy validate --offline " + tt.args))
		cmd.SetIn(strings.NewReader(tt.input))
		cmd.SetOut(&out)
		if err := cmd.Execute(); (err != nil) != tt.fails || !strings.Contains(fmt.Sprint(&out, err), tt.want) {
			t.Errorf("%s: %q, %v; want %q", tt.args, &out, err, tt.want)
		}
	}
}

func TestPolicyApplySendsUTF8(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(goodPolicy)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{goodPolicy, "\ufeff" + goodPolicy, utf16} {
		server := answering(new(policyv1.ApplyPolicyResponse)).onSocket(t)
		seawall(t, "policy apply -f - --reason r --if-revision 0", file).want(t, 0, "Nothing to change")
		server.wantRequests(t, fmt.Sprintf(`document: %q reason: "r" expected_revision: 0`, goodPolicy))
	}
}

func TestPolicyGet(t *testing.T) {
	document := strings.ReplaceAll(goodPolicy, "\n", "\r\n")
	answering(&policyv1.GetPolicyResponse{Revision: &policyv1.Revision{Document: document}}).onSocket(t)
	if got := seawall(t, "policy get", "").stdout; got != document {
		t.Errorf("printed %q, want %q", got, document)
	}
	seawall(t, "policy get -o json", "").want(t, 0, `"name": "r"`)
}

func TestPolicyDiff(t *testing.T) {
	(&fakeSeawall{answer: func(_ context.Context, request proto.Message) (proto.Message, error) {
		if _, previews := request.(*policyv1.PreviewPolicyRequest); previews {
			return new(policyv1.PreviewPolicyResponse), nil
		}
		return &policyv1.GetPolicyResponse{Revision: &policyv1.Revision{Number: 3, Document: goodPolicy}}, nil
	}}).onSocket(t)
	for _, output := range []string{"json", "yaml"} {
		same := seawall(t, "policy get -o "+output, "").stdout
		if got := seawall(t, "policy diff -f -", same); got != (outcome{}) {
			t.Errorf("the same policy in %s: %+v", output, got)
		}
	}
	other := strings.Replace(goodPolicy, "name: r", `name: s`, 1)
	seawall(t, "policy diff -f -", other).want(t, 1, "--- revision 3", "- - name: r + - name: s")
	seawall(t, "policy diff -f - -o json", other).want(t, 1, `"changed": true`)
	for _, flags := range []string{"-o json", "-f lost.yaml", "-f - -o xml", "-f - --server unix://lost.sock"} {
		seawall(t, "policy diff "+flags, other).want(t, 2, "seawall:")
	}
}

func writeFiles(t *testing.T, files map[string]string) {
	t.Helper()
	for path, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func policyWith(name, match string) string {
	return "apiVersion: seawall.dev/v1alpha1\nkind: Policy\nrules: [{name: " + name + ", match: {" + match + "}, deny: {}}]\n"
}

func TestPolicyFilesAndFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	rule := func(name string) string { return policyWith(name, "users: ["+name+"]") }
	writeFiles(t, map[string]string{
		"d/b.YML": rule("b"), "d/a,1.yaml": rule("a"), "d/sub/c.json": rule("c"), "d/..data/a.yaml": rule("a"), "d/notes.txt": "?", "e/f/g.yaml": "",
		"flat/a.yaml": rule("a"), "flat/docs/README.md": "?", "none/notes.txt": "?",
	})
	for args, want := range map[string]string{
		"-f flat": "a", "-f d -R": "abc", "-f d/b.YML -f - -f d/a,1.yaml": "bza",
	} {
		got := ""
		for _, name := range regexp.MustCompile(`name: (\w)`).FindAllStringSubmatch(seawall(t, "policy validate --offline -o yaml "+args, rule("z")).stdout, -1) {
			got += name[1]
		}
		if got != want {
			t.Errorf("%s gave the rules %q, want %q", args, got, want)
		}
	}
	for args, want := range map[string]string{
		"-f none": "has no .yaml", "-f d -R -f d/b.YML": `rule "b" is in both`, "-f e": "add -R", "-f e -R": "e/f/g.yaml: the policy is empty", "-f - -f -": "only once", "-f flat -f lost": "no such file",
	} {
		seawall(t, "policy validate "+args, "").want(t, 1, want)
	}
}

func TestNoCommandSkipsAFolderOfRules(t *testing.T) {
	server := answering(new(emptypb.Empty)).onSocket(t)
	writeFiles(t, map[string]string{
		"policy/settings.yaml": "apiVersion: seawall.dev/v1alpha1\nkind: Policy\nstorms: {minClients: 5}\n",
		"policy/teams/a.yaml":  policyWith("a", "users: [a]"), "audit.log": "",
	})
	for command, code := range map[string]int{
		"policy apply": 1, "policy validate --strict": 1, "policy diff": 2, "explain /api": 1, "replay --audit-log audit.log": 1,
	} {
		seawall(t, command+" -f policy", "").want(t, code, "policy/teams would be skipped", "add -R")
	}
	server.wantRequests(t)
}

func TestWarningsFailOnlyStrictValidation(t *testing.T) {
	typo := policyWith("r", "resources: [pod]")
	if got := seawall(t, "policy validate --offline -f - -o json", typo); got.code != 0 || !json.Valid([]byte(got.stdout)) || !strings.Contains(got.stderr, `did you mean "pods"`) {
		t.Errorf("got %+v", got)
	}
	seawall(t, "policy validate --offline --strict -f -", typo).want(t, 1, "fails --strict")
	seawall(t, "policy validate --offline --strict -f -", policyWith("r", "resources: [pods], scope: cluster")).want(t, 1, "would deny system:kube-scheduler")
	seawall(t, "policy validate --offline --strict -f ../../deploy/policies", "").want(t, 0, "is valid")
}

func TestValidateDoesWithoutAServerThatIsSilent(t *testing.T) {
	t.Chdir(t.TempDir())
	listen(t, "unix", "silent.sock")
	seawall(t, "policy validate --strict --timeout 50ms --server unix://silent.sock -f -", policyWith("r", "users: [a]")).want(t, 0, "built-in", "is valid")
}

func TestLinkedFoldersAreRead(t *testing.T) {
	t.Chdir(t.TempDir())
	// As in a ConfigMap's volume whose items have paths.
	writeFiles(t, map[string]string{"d/..data/a.yaml": policyWith("a", "users: [a]"), "d/..data/sub/b.yaml": policyWith("b", "users: [b]")})
	if err := errors.Join(os.Symlink("..data/a.yaml", "d/a.yaml"), os.Symlink("..data/sub", "d/sub")); err != nil {
		t.Fatal(err)
	}
	seawall(t, "policy validate --offline -f d", "").want(t, 1, "d/sub would be skipped")
	seawall(t, "policy validate --offline -f d -R", "").want(t, 0, "Rules: 2")
	if err := os.Symlink("../..", "d/sub/up"); err != nil {
		t.Fatal(err)
	}
	seawall(t, "policy validate --offline -f d -R", "").want(t, 1, "d/sub/up leads back")
	if err := os.RemoveAll("d/..data/sub"); err != nil {
		t.Fatal(err)
	}
	seawall(t, "policy validate --offline -f d -R", "").want(t, 1, "d/sub: no such file")
}
