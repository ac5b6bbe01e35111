package deploy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/manual"
	"seawall.dev/seawall/test/pki"
)

const (
	installPage = "docs/start/install.md"
	managedPage = "docs/start/managed.md"
	runningPage = "docs/guides/running.md"
)

// The commands that need kubeadm are run by test/kubeadm.
func TestDocumentedCommandsInstallAndRemoveEverything(t *testing.T) {
	// The page removes seawall's access, so this runs alone and restores it.
	t.Cleanup(func() { check(t, cluster.Apply(context.Background(), []byte(shipped(t, "deploy/rbac.yaml")))) })
	archive := t.TempDir()
	check(t, os.CopyFS(filepath.Join(archive, "deploy"), os.DirFS(filepath.Join(checkout, "deploy"))))
	serving, err := cluster.ServingCA.IssueServing("seawall", "seawall.seawall.svc")
	check(t, err)
	check(t, serving.Write(filepath.Join(archive, "tls.crt"), filepath.Join(archive, "tls.key")))
	check(t, pki.ReplaceFile(filepath.Join(archive, "ca.crt"), cluster.ServingCA.CertPEM))
	writeFile(t, filepath.Join(archive, "policy.yaml"), []byte(shipped(t, "test/deploy/testdata/no-secrets.yaml")))
	check(t, cluster.CreateNamespace(t.Context(), "telemetry"))
	check(t, cluster.Apply(t.Context(), []byte(agentManifest)))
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
		leftovers = "kubectl get -A clusterroles,clusterrolebindings,rolebindings,flowschemas,priorityclasses,endpointslices,statefulsets | awk '/seawall/ && !/test-/'"
	)
	type outcome struct{ query, want string }
	after := map[string]outcome{
		"kubectl -n default delete endpointslice": {servicePorts, "8443"},
		"kubectl -n default patch endpointslice":  {servicePorts, "6443"},
		"helm install":                            {observing, "1"},
		"helm upgrade":                            {observing, "0"},
		"helm uninstall":                          {leftovers, ""},
	}
	var lines []string
	for _, prefix := range []string{
		"kubectl apply -f deploy/rbac.yaml", "kubectl apply -f deploy/kubeadm", "kubectl -n default delete", "kubectl -n default patch",
		"kubectl delete -f deploy/kubeadm", "kubectl delete -f deploy/rbac.yaml",
	} {
		lines = append(lines, manual.Command(t, installPage, prefix))
	}
	for _, line := range append(lines, manual.Commands(t, managedPage)...) {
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
		t.Errorf("the manual has no command that begins with %q", prefix)
	}
	expectPatchToBeThePodsOnlyAccount(t)
}

const agentManifest = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: telemetry}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: app, image: agent}]}`

// test/clients runs programs with what this pod would have.
func expectPatchToBeThePodsOnlyAccount(t *testing.T) {
	t.Helper()
	set, err := cluster.Client.AppsV1().DaemonSets("telemetry").Get(t.Context(), "agent", metav1.GetOptions{})
	check(t, err)
	pod, err := cluster.Client.CoreV1().Pods("telemetry").Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "agent"}, Spec: set.Spec.Template.Spec}, metav1.CreateOptions{})
	check(t, err)
	chart, err := render(t, "seawall")
	check(t, err)
	service := objects[corev1.Service](t, chart, "Service")[0]
	want := []corev1.EnvVar{
		{Name: "KUBERNETES_SERVICE_HOST", Value: service.Name + "." + service.Namespace + ".svc"},
		{Name: "KUBERNETES_SERVICE_PORT", Value: fmt.Sprint(service.Spec.Ports[0].Port)},
	}
	app := pod.Spec.Containers[0]
	if len(pod.Spec.Containers) != 1 || !slices.Equal(app.Env, want) || len(app.VolumeMounts) != 1 || app.VolumeMounts[0].Name != "through-seawall" {
		t.Errorf("the patched pod has %+v", pod.Spec.Containers)
	}
}

func TestDocumentedDoctorPasses(t *testing.T) {
	t.Parallel()
	check(t, cluster.Apply(t.Context(), []byte(shipped(t, "deploy/rbac.yaml"))))
	check(t, cluster.GrantMirror(t.Context()))
	const prefix = "sudo -u seawall seawall "
	args := strings.Fields(newNode(t).relocate(strings.TrimPrefix(manual.Command(t, installPage, prefix+"doctor"), prefix)))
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
	// The prose also names these of other commands, the apiserver and kubeadm.
	known = append(known, "--user-kubeconfig", "--peer-ca-file", "--endpoint-reconciler-type", "--requestheader-", "--max-", "--server", "--patches")
	for _, page := range []string{installPage, managedPage, alertsPage, runningPage} {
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
