package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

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
		cmd.SetArgs(strings.Fields("policy validate " + tt.args))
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
	answering(&policyv1.GetPolicyResponse{Revision: &policyv1.Revision{Number: 3, Document: goodPolicy}}).onSocket(t)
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
