package e2e

import (
	"strings"
	"testing"
)

func TestKubectlVerbs(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, shared)
	manifest := func(name, colour string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {colour: " + colour + "}}"
	}
	// The script leaves nothing behind, so it can run twice in one namespace.
	script := []struct{ args, stdin, want string }{
		{args: "create configmap one --from-literal=colour=red", want: "configmap/one created"},
		{args: "get configmap one -o jsonpath={.data.colour}", want: "red"},
		{args: "replace -f -", stdin: "---\n" + manifest("one", "green"), want: "configmap/one replaced"},
		{args: `patch configmap one -p {"data":{"size":"big"}} -o jsonpath={.data}`, want: `{"colour":"green","size":"big"}`},
		{args: `patch configmap one --type=json -p [{"op":"remove","path":"/data/size"}] -o jsonpath={.data}`, want: `{"colour":"green"}`},
		{args: "apply --server-side --field-manager=first -f -", stdin: "---\n" + manifest("two", "red"), want: "serverside-applied"},
		{args: "apply --server-side --field-manager=second -f -", stdin: "---\n" + manifest("two", "blue"), want: `conflict with "first"`},
		{args: "apply -f -", stdin: "---\n" + manifest("three", "red"), want: "configmap/three created"},
		{args: "get configmaps --chunk-size=1 -o name", want: "configmap/one\nconfigmap/three\nconfigmap/two\n"},
		{args: "describe configmap one", want: "green"},
		{args: "delete configmap one", want: `"one" deleted`},
		{args: "get configmap one", want: "NotFound"},
		{args: "delete --raw " + configMapsPath(namespace), want: "ConfigMapList"},
		{args: "get configmaps", want: "No resources found"},
	}
	play := func(k kubectl) (results []outcome) {
		for _, step := range script {
			result := k.run(t, "-n "+namespace+" "+step.args, step.stdin)
			if !strings.Contains(result.stdout+result.stderr, step.want) {
				t.Fatalf("kubectl %s: %+v, want %q", step.args, result, step.want)
			}
			if strings.Contains(step.args, "--raw") {
				result.stdout = "" // holds UIDs and times
			}
			results = append(results, result)
		}
		return results
	}
	want := play(newKubectl(t, shared.Direct(), shared.Admin))
	for i, got := range play(newKubectl(t, sharedSeawall.Endpoint, shared.Admin)) {
		if got != want[i] {
			t.Errorf("kubectl %s: through seawall %+v, but directly %+v", script[i].args, got, want[i])
		}
	}
}

func TestKubectlWatches(t *testing.T) {
	namespace := newNamespace(t, shared)
	createConfigMap(t, shared, namespace, "before", "")
	watch := newKubectl(t, sharedSeawall.Endpoint, shared.Admin).start(t, "get configmaps --watch -o name -n "+namespace)
	watch.expectLine(t, "configmap/before")
	createConfigMap(t, shared, namespace, "after", "")
	watch.expectLine(t, "configmap/after")
}
