package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestPolicyValidate(t *testing.T) {
	const good = "apiVersion: seawall.dev/v1alpha1\nkind: Policy\nrules: [{name: r, match: {}, deny: {}}]"
	for _, tt := range []struct {
		args, input, want string
		fails             bool
	}{
		{"-f ../../deploy/policies/fencing.yaml", "", "is valid. Rules: 2", false},
		{"-f - -o json", good, `"deny": {}`, false},
		{"-f - -o yaml", good, "  name: r", false},
		{"-f - -o xml", good, "json or yaml", true},
		{"-f -", good + "\n\"\\e[2J\": 1", `"\x1b[2J"`, true},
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
