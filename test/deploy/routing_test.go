package deploy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// routedIn names the containers that will dial host and trust ca, and fails for any that has only half of that.
func routedIn(pod *corev1.Pod, host, ca string) (routed []string, _ error) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		dials := slices.Contains(c.Env, corev1.EnvVar{Name: "KUBERNETES_SERVICE_HOST", Value: host}) &&
			slices.Contains(c.Env, corev1.EnvVar{Name: "KUBERNETES_SERVICE_PORT", Value: "443"})
		mounts := slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.Name == "seawall-api-access" && m.MountPath == "/var/run/secrets/kubernetes.io/serviceaccount"
		})
		if dials != mounts || dials && pod.Annotations["seawall.dev/ca"] != ca {
			return nil, fmt.Errorf("the container %s has %v and %v, and its pod %q", c.Name, c.Env, c.VolumeMounts, pod.Annotations)
		}
		if dials {
			routed = append(routed, c.Name)
		}
	}
	return routed, nil
}

func TestALabelRoutesPods(t *testing.T) {
	t.Parallel()
	if cluster.Tools.Minor < 34 {
		t.Skip("this release has no MutatingAdmissionPolicy beyond alpha")
	}
	own, labelled, plain := newNamespace(t), newNamespace(t), newNamespace(t)
	// As saved on Windows, and with its key, which no pod may be shown.
	ca, file := string(cluster.ServingCA.CertPEM), filepath.Join(t.TempDir(), "ca.pem")
	writeFile(t, file, []byte("\ufeff"+strings.ReplaceAll(ca+string(cluster.ServingCA.KeyPEM), "\n", "\r\n")))
	run(t, command(t, tool("helm"), "install", "routes", "deploy/chart", "--namespace", own, "--set-file", "routing.ca="+file,
		"--set", "image=seawall:test,tlsSecret=serving,upstreams={"+cluster.Direct().URL+"}"))
	run(t, command(t, cluster.Tools.Kubectl, "label", "namespace", labelled, "kube-system", "seawall.dev/route=routes"))

	const one = "containers: [{name: app, image: app}]"
	for _, tt := range []struct{ name, namespace, labels, spec, want string }{
		{"its namespace's label", labelled, "", one, "app"},
		{"its own label", plain, "seawall.dev/route: routes", one, "app"},
		{"no label", plain, "", one, ""},
		{"another value", labelled, "seawall.dev/route: none", one, ""},
		{"seawall itself", labelled, "app.kubernetes.io/name: seawall, seawall.dev/route: routes", one, ""},
		{"no token", labelled, "", "automountServiceAccountToken: false, " + one, ""},
		{"the node's DNS", labelled, "", "dnsPolicy: Default, " + one, ""},
		{"the node's network", labelled, "", "hostNetwork: true, " + one, ""},
		{"the node's network and the cluster's DNS", labelled, "", "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet, " + one, "app"},
		{"a resolver that would not search", labelled, "", `dnsConfig: {options: [{name: ndots, value: "2"}]}, ` + one, ""},
		{"kube-system's label", "kube-system", "", one, ""},
		{"several containers", labelled, "", `volumes: [{name: data, emptyDir: {}}], initContainers: [{name: init, image: app}], containers: [
			{name: own-server, image: app, env: [{name: KUBERNETES_SERVICE_HOST, value: api.example}]},
			{name: own-token, image: app, volumeMounts: [{name: data, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]},
			{name: app, image: app, env: [{name: TWICE}, {name: TWICE}], volumeMounts: [{name: data, mountPath: /data}]}]`, "init app"},
	} {
		var given corev1.Pod
		check(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: pod, labels: {%s}}, spec: {%s}}", tt.labels, tt.spec), &given))
		eventually(t, func() error { // the first two wait for the policy and its bindings
			pod, err := cluster.Client.CoreV1().Pods(tt.namespace).Create(t.Context(), &given, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil {
				return err
			}
			routed, err := routedIn(pod, "routes."+own+".svc", ca)
			if got := strings.Join(routed, " "); err == nil && got != tt.want {
				return fmt.Errorf("with %s, %q are routed, want %q", tt.name, got, tt.want)
			}
			return err
		})
	}
}
