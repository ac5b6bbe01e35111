package deploy

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	installPage  = "docs/start/install.md"
	replicasPage = "docs/guides/replicas.md"
)

// documentedCommands returns the page's indented lines, with continuations joined.
func documentedCommands(t *testing.T) (commands []string) {
	t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(shipped(t, installPage), "\\\n", " ")) {
		if strings.HasPrefix(line, "    ") {
			commands = append(commands, strings.TrimSpace(line))
		}
	}
	return commands
}

func documentedCommand(t *testing.T, prefix string) string {
	t.Helper()
	for _, line := range documentedCommands(t) {
		if strings.HasPrefix(line, prefix) {
			return line
		}
	}
	t.Fatalf("%s has no command that begins with %q", installPage, prefix)
	return ""
}

func TestDocumentedCommandsInstallAndRemoveEverything(t *testing.T) {
	// The page removes seawall's access, so this runs alone and restores it.
	t.Cleanup(func() { check(t, cluster.Apply(context.Background(), []byte(shipped(t, "deploy/rbac.yaml")))) })
	archive := t.TempDir()
	check(t, os.CopyFS(filepath.Join(archive, "deploy"), os.DirFS(filepath.Join(checkout, "deploy"))))
	serving, err := cluster.ServingCA.IssueServing("seawall", "seawall.seawall.svc")
	check(t, err)
	check(t, serving.Write(filepath.Join(archive, "tls.crt"), filepath.Join(archive, "tls.key")))
	shell := func(line string) string {
		cmd := command(t, "sh", "-c", line)
		cmd.Dir = archive
		cmd.Env = append(cmd.Env, "IMAGE=seawall:test", "APISERVER="+cluster.Direct().URL)
		return run(t, cmd)
	}
	const (
		servicePorts = "kubectl -n default get endpointslices -l kubernetes.io/service-name=kubernetes -o jsonpath='{..port}'"
		observing    = "kubectl -n seawall get statefulset seawall -o yaml | grep -c -e --observe || true"
		// Other tests install the chart in namespaces named test-*.
		leftovers = "kubectl get -A clusterroles,clusterrolebindings,rolebindings,flowschemas,endpointslices,statefulsets | awk '/seawall/ && !/test-/'"
	)
	type outcome struct{ query, want string }
	after := map[string]outcome{
		"kubectl -n default delete endpointslice": {servicePorts, "8443"},
		"kubectl -n default patch endpointslice":  {servicePorts, "6443"},
		"helm install":                            {observing, "1"},
		"helm upgrade":                            {observing, "0"},
		"helm uninstall":                          {leftovers, ""},
	}
	for _, line := range documentedCommands(t) {
		if !strings.HasPrefix(line, "kubectl ") && !strings.HasPrefix(line, "helm ") {
			continue
		}
		shell(line)
		for prefix, outcome := range after {
			if !strings.HasPrefix(line, prefix) {
				continue
			}
			delete(after, prefix)
			if got := strings.TrimSpace(shell(outcome.query)); got != outcome.want {
				t.Errorf("after %s\n%s\nprints %q, want %q", line, outcome.query, got, outcome.want)
			}
		}
	}
	for prefix := range after {
		t.Errorf("%s has no command that begins with %q", installPage, prefix)
	}
}

func TestDocumentedKubeconfigUsesThePodsToken(t *testing.T) {
	t.Parallel()
	_, rest, _ := strings.Cut(shipped(t, installPage), "```yaml\n")
	text, _, _ := strings.Cut(rest, "```")
	token, user := newAccount(t)
	pod := newHost(t)
	writeFile(t, pod.path("/var/run/secrets/kubernetes.io/serviceaccount/token"), []byte(token.Token))
	writeFile(t, pod.path("/etc/seawall/ca.crt"), cluster.ServingCA.CertPEM)
	writeFile(t, pod.path("kubeconfig"), []byte(pod.relocate(text)))
	got := run(t, command(t, cluster.Tools.Kubectl, "--kubeconfig", pod.path("kubeconfig"), "--server", startSeawall(t).URL, "auth", "whoami"))
	if !strings.Contains(got, user) {
		t.Errorf("the workload is\n%s\nwant %s", got, user)
	}
}

func TestDocumentedDoctorPasses(t *testing.T) {
	t.Parallel()
	check(t, cluster.Apply(t.Context(), []byte(shipped(t, "deploy/rbac.yaml"))))
	check(t, cluster.GrantMirror(t.Context()))
	const prefix = "sudo -u seawall seawall "
	args := strings.Fields(newNode(t).relocate(strings.TrimPrefix(documentedCommand(t, prefix+"doctor"), prefix)))
	// The apiserver needs a moment to act on the new RBAC and client CA.
	eventually(t, func() error {
		_, err := output(command(t, seawallBinary(t), args...))
		return err
	})
}

func TestDocumentedFlagsExist(t *testing.T) {
	t.Parallel()
	const flag = `(--[a-z][a-z0-9-]*)`
	known := captures(flag, run(t, command(t, seawallBinary(t), "serve", "--help")))
	// The prose also names these of doctor, the apiserver, etcd and Helm.
	known = append(known, "--user-kubeconfig", "--endpoint-reconciler-type", "--requestheader-", "--auto-compaction-retention", "--reuse-values")
	for _, page := range []string{installPage, alertsPage, replicasPage} {
		names := captures(flag, strings.Join(captures("(?m)(`--[^`]+`|^    --.*)", shipped(t, page)), " "))
		if len(names) == 0 {
			t.Errorf("found no flags in %s", page)
		}
		for _, name := range names {
			if !slices.Contains(known, name) {
				t.Errorf("%s names %s, which seawall serve lacks", page, name)
			}
		}
	}
}
