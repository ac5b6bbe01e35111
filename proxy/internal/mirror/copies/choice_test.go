package copies

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseChoice(t *testing.T) {
	for given, want := range map[string]string{
		"off": "{false []}", "auto,off": "{false []}", "auto": "{true []}", "pods, deployments.apps,pods": "{false [pods deployments.apps]}", "auto,nodes": "{true [nodes]}",
		"off,pods": "is not auto, off by itself", "Pods": "is not auto", "pods/status": "is not auto", "pods,": "is not auto",
		"secrets": "never mirrored", "events.events.k8s.io": "never mirrored",
	} {
		choice, err := ParseChoice(strings.Split(given, ","))
		got := fmt.Sprintf("{%v %v}", choice.Auto, names(choice.Listed))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", given, got, want)
		}
	}
}
