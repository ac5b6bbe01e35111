package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// render returns the chart's manifests, with the required values and then these.
func render(t *testing.T, namespace string, args ...string) (string, error) {
	return output(command(t, tool("helm"), append([]string{
		"template", "seawall", "deploy/chart", "--namespace", namespace,
		"--set", "image=seawall:test,tlsSecret=serving,upstreams={" + cluster.Direct().URL + "}",
	}, args...)...))
}

func TestChartWithRequiredValuesTakesTokensOnly(t *testing.T) {
	t.Parallel()
	seawall := installChart(t)
	token, user := newAccount(t)
	wantUser(t, seawall, token, user)
	waitForCode(t, seawall, newUser(t, "alice"), "/api", http.StatusUnauthorized)
}

func TestChartWithEveryValue(t *testing.T) {
	t.Parallel()
	seawall := installChart(t,
		"--values", "test/deploy/testdata/every-value.yaml",
		"--set-file", "policy=test/deploy/testdata/no-secrets.yaml",
		"--set", "etcd.servers={"+brokenServer(t)+"}")
	wantUser(t, seawall, newUser(t, "alice"), "alice")
	if got := waitForCode(t, seawall, newUser(t, "alice"), "/api/v1/secrets", http.StatusForbidden); !strings.Contains(got.body, "no-secrets") {
		t.Errorf("the chart's policy did not refuse this: %s", got.body)
	}
	eventually(t, func() error {
		if got := waitForCode(t, seawall, newUser(t, "root", "system:masters"), "/api/v1/nodes?resourceVersion=0", http.StatusOK); got.header.Get("Seawall-Mirror") == "" {
			return errors.New("the chart's mirror did not answer")
		}
		return nil
	})
}

// installChart has the apiserver validate the chart and its pod, and runs that pod.
func installChart(t *testing.T, args ...string) controlplane.Endpoint {
	t.Helper()
	namespace := newNamespace(t)
	restricted := []byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	_, err := cluster.Client.CoreV1().Namespaces().Patch(t.Context(), namespace, types.MergePatchType, restricted, metav1.PatchOptions{})
	check(t, err)
	manifest, err := render(t, namespace, args...)
	check(t, err)
	apply := command(t, cluster.Tools.Kubectl, "apply", "--validate=strict", "--warnings-as-errors", "-f", "-")
	apply.Stdin = strings.NewReader(manifest)
	run(t, apply)

	// The apiserver checks only some of a template until it becomes a pod.
	set := only[appsv1.StatefulSet](t, manifest, "StatefulSet")
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Name = set.Name + "-0"
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
	pod, err = cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)

	container := newHost(t)
	mountVolumes(t, container, pod, objects[corev1.ConfigMap](t, manifest, "ConfigMap")[0])
	var podArgs []string
	for _, arg := range pod.Spec.Containers[0].Args {
		podArgs = append(podArgs, strings.ReplaceAll(arg, "$(POD_NAME)", pod.Name))
	}
	return container.serve(t, podArgs)
}

// mountVolumes writes what a kubelet would mount.
func mountVolumes(t *testing.T, container host, pod *corev1.Pod, config corev1.ConfigMap) {
	t.Helper()
	token, err := cluster.PodToken(t.Context(), pod)
	check(t, err)
	serving, err := cluster.ServingCA.IssueServing("seawall")
	check(t, err)
	frontProxy, err := cluster.IssueFrontProxy()
	check(t, err)
	etcd, err := cluster.ServingCA.IssueClient(pki.Subject{User: "seawall"})
	check(t, err)
	ca := cluster.ServingCA.CertPEM
	type files map[string][]byte
	// Each has the keys that values.yaml asks for.
	secrets := map[string]files{
		"serving":     {"tls.crt": serving.CertPEM, "tls.key": serving.KeyPEM},
		"front-proxy": {"tls.crt": frontProxy.CertPEM, "tls.key": frontProxy.KeyPEM, "client-ca.crt": ca},
		"admins":      {"ca.crt": ca},
		"etcd-client": {"tls.crt": etcd.CertPEM, "tls.key": etcd.KeyPEM, "ca.crt": ca},
	}
	volumes := map[string]files{}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.Secret != nil:
			volumes[volume.Name] = secrets[volume.Secret.SecretName]
		case volume.Projected != nil:
			volumes[volume.Name] = files{"token": []byte(token.Token), "ca.crt": ca}
		case volume.ConfigMap != nil && volume.ConfigMap.Name == config.Name:
			volumes[volume.Name] = files{}
			for name, text := range config.Data {
				volumes[volume.Name][name] = []byte(container.relocate(text))
			}
		}
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		for name, content := range volumes[mount.Name] {
			writeFile(t, container.path(path.Join(mount.MountPath, name)), content)
		}
	}
}

func TestChartGrantsWhatRBACFileDoes(t *testing.T) {
	t.Parallel()
	chart, err := render(t, "seawall", "--set", "mirror.mode=off,nameOwners=false")
	check(t, err)
	// grants are a manifest's permissions, whoever gets them under whatever name.
	type grants struct {
		rules    []rbacv1.PolicyRule
		bindings map[string][]rbacv1.RoleRef
	}
	read := func(manifest string) grants {
		role := only[rbacv1.ClusterRole](t, manifest, "ClusterRole")
		if bound := only[rbacv1.ClusterRoleBinding](t, manifest, "ClusterRoleBinding").RoleRef.Name; bound != role.Name {
			t.Errorf("ClusterRole %s is bound, want %s", bound, role.Name)
		}
		found := grants{role.Rules, map[string][]rbacv1.RoleRef{}}
		for _, role := range objects[rbacv1.Role](t, manifest, "Role") {
			found.rules = append(found.rules, role.Rules...)
		}
		for _, binding := range objects[rbacv1.RoleBinding](t, manifest, "RoleBinding") {
			found.bindings[binding.Namespace] = append(found.bindings[binding.Namespace], binding.RoleRef)
		}
		return found
	}
	if got, want := read(chart), read(shipped(t, "deploy/rbac.yaml")); !reflect.DeepEqual(got, want) {
		t.Errorf("the chart grants %+v\ndeploy/rbac.yaml grants %+v", got, want)
	}
}

func TestChartHasTheOptionalGrantsOfTheirRBACFiles(t *testing.T) {
	t.Parallel()
	read := func(manifest string) (grants []string) {
		role := only[rbacv1.ClusterRole](t, manifest, "ClusterRole")
		if bound := only[rbacv1.ClusterRoleBinding](t, manifest, "ClusterRoleBinding").RoleRef.Name; bound != role.Name {
			t.Errorf("ClusterRole %s is bound, want %s", bound, role.Name)
		}
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				single := rule
				single.Resources = []string{resource}
				grants = append(grants, single.String())
			}
		}
		return slices.Sorted(slices.Values(grants))
	}
	for _, name := range []string{"rbac-mirror.yaml", "rbac-owners.yaml"} {
		chart, err := render(t, "seawall", "--show-only", "templates/"+name)
		check(t, err)
		if got, want := read(chart), read(shipped(t, "deploy/"+name)); !slices.Equal(got, want) {
			t.Errorf("the chart grants %q\ndeploy/%s grants %q", got, name, want)
		}
	}
}

func TestChartMirrorsUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	// False is how YAML reads a bare off, and an upgrade with --reuse-values has no mirror.
	for values, on := range map[string]bool{"mirror.auditLog=true": true, "mirror.auditLog=true,mirror.mode=off": false, "mirror.mode=false": false, "mirror=null": false} {
		chart, err := render(t, "seawall", "--set", values)
		check(t, err)
		for _, part := range []string{"--mirror=auto", "seawall:mirror", "--mirror-audit-log", "name: audit"} {
			if strings.Contains(chart, part) != on {
				t.Errorf("with %s, the chart has %s: %v", values, part, !on)
			}
		}
	}
}

func TestChartHasTheFlowSchemaOfRBACFile(t *testing.T) {
	t.Parallel()
	chart, err := render(t, "own")
	check(t, err)
	got, want := only[flowcontrolv1.FlowSchema](t, chart, "FlowSchema").Spec, only[flowcontrolv1.FlowSchema](t, shipped(t, "deploy/rbac.yaml"), "FlowSchema").Spec
	account := only[corev1.ServiceAccount](t, chart, "ServiceAccount")
	want.Rules[0].Subjects = []flowcontrolv1.Subject{{
		Kind: flowcontrolv1.SubjectKindServiceAccount, ServiceAccount: &flowcontrolv1.ServiceAccountSubject{Namespace: account.Namespace, Name: account.Name},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the chart has %v\nwant %v", &got, &want)
	}
}

func TestChartClaimsAVolumeByDefaultAndNeedsNoQuota(t *testing.T) {
	t.Parallel()
	for values, claims := range map[string]int{"observe=true": 1, "storage.persistent=false": 0, "storage.persistent=false,storage.className=fast": 1} {
		chart, err := render(t, "seawall", "--set", values)
		check(t, err)
		set := only[appsv1.StatefulSet](t, chart, "StatefulSet").Spec
		if class := set.Template.Spec.PriorityClassName; len(set.VolumeClaimTemplates) != claims || class != only[schedulingv1.PriorityClass](t, chart, "PriorityClass").Name {
			t.Errorf("with %s: %d claims, and the class %q", values, len(set.VolumeClaimTemplates), class)
		}
	}
}

func TestChartUpgradesWhateverStorageTheReleaseHas(t *testing.T) {
	t.Parallel()
	const earlier, current = "test/deploy/testdata/chart-0.1.0", "deploy/chart"
	for name, tt := range map[string]struct {
		chart, values string
		claims        bool
	}{
		"0.1.0 with defaults": {earlier, "observe=true", false},
		"0.1.0 with a volume": {earlier, "storage.persistent=true", true},
		"defaults":            {current, "observe=true", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := newNamespace(t)
			helm := func(verb, chart string, claims bool, args ...string) {
				t.Helper()
				notes := run(t, command(t, tool("helm"), append([]string{verb, "seawall", chart, "--namespace", namespace}, args...)...))
				set, err := cluster.Client.AppsV1().StatefulSets(namespace).Get(t.Context(), "seawall", metav1.GetOptions{})
				check(t, err)
				emptyDir := slices.ContainsFunc(set.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "data" })
				if len(set.Spec.VolumeClaimTemplates) > 0 != claims || emptyDir == claims || chart == current && strings.Contains(notes, "has no volume") == claims {
					t.Fatalf("after helm %s %v: %+v\n%s", verb, args, set.Spec, notes)
				}
			}
			required := "image=seawall:test,tlsSecret=serving,upstreams={" + cluster.Direct().URL + "}"
			helm("install", tt.chart, tt.claims, "--set", required+","+tt.values)
			helm("upgrade", current, tt.claims)
			helm("upgrade", current, tt.claims, "--set", fmt.Sprintf("%s,storage.persistent=%v", required, !tt.claims))
			if !tt.claims {
				check(t, cluster.Client.AppsV1().StatefulSets(namespace).Delete(t.Context(), "seawall", metav1.DeleteOptions{}))
				helm("upgrade", current, true, "--reuse-values", "--set", "storage.persistent=true")
			}
		})
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, blamed := range map[string]string{
		"image=":                   "'/image'",
		"tlsSecret=":               "'/tlsSecret'",
		"upstreams={http://plain}": "'/upstreams/0'",
		"obsreve=false":            "'obsreve' not allowed",
		"frontProxySecret=a,frontProxyVolume.csi.driver=b": "'/frontProxySecret'",
		"networkPolicy.enable=true":                        "'enable' not allowed",
		"routing.ca=not-a-certificate":                     "no PEM certificate",
		"etcd.servers={https://etcd}":                      "'/adminCASecret'",
		"resources.limits.memory=null":                     "'/resources",
		"mirror.resources={secrets}":                       "'/mirror/resources/0'",
		"mirror.resources={*}":                             "'/mirror/resources/0'",
		"mirror.mode=true":                                 "'/mirror/mode'",
		"extraArgs={observe}":                              "'/extraArgs/0'",
	} {
		if _, err := render(t, "seawall", "--set", values); err == nil || !strings.Contains(err.Error(), blamed) {
			t.Errorf("with %s: %v, want an error with %s", values, err, blamed)
		}
	}
}
