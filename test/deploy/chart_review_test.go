package deploy

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func podOf(t *testing.T, args ...string) corev1.PodTemplateSpec {
	t.Helper()
	chart, err := render(t, "seawall", args...)
	check(t, err)
	return only[appsv1.StatefulSet](t, chart, "StatefulSet").Spec.Template
}

func TestChartLaysValuesOverItsDefaults(t *testing.T) {
	t.Parallel()
	spread := podOf(t).Spec.TopologySpreadConstraints
	if len(spread) != 1 || spread[0].TopologyKey != corev1.LabelTopologyZone || spread[0].LabelSelector.MatchLabels["app.kubernetes.io/name"] != "seawall" {
		t.Errorf("the default spread is %+v", spread)
	}
	pod := podOf(t, "--values", "test/deploy/testdata/every-value.yaml", "--set", "podSecurityContext.fsGroup=null")
	outer, inner := pod.Spec.SecurityContext, pod.Spec.Containers[0].SecurityContext
	if *outer.RunAsUser != 1000 || outer.FSGroup != nil || !*outer.RunAsNonRoot || *inner.ReadOnlyRootFilesystem || *inner.AllowPrivilegeEscalation {
		t.Errorf("the security contexts are %v and %v", outer, inner)
	}
	if pod.Labels["team"] != "platform" || pod.Labels["app.kubernetes.io/name"] != "seawall" || pod.Spec.Affinity.NodeAffinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		t.Errorf("the pod has %v and %v", pod.Labels, pod.Spec.Affinity)
	}
}

func TestChartTakesTheFrontProxyKeyFromAnyVolume(t *testing.T) {
	t.Parallel()
	seawall := installChart(t, "--set", "frontProxyVolume.secret.secretName=front-proxy")
	wantUser(t, seawall, newUser(t, "alice"), "alice")
}

func TestNetworkPolicyOpensOnlyTheClientPortToStrangers(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		"replicas=1": {"https: everyone"},
		"replicas=2": {"https: everyone", "peers: replicas", "grpc: replicas"},
		"adminCASecret=admins,serviceMonitor.enabled=true": {"https: everyone", "grpc: pods", "metrics: pods"},
		"adminCASecret=admins,networkPolicy.adminFrom[0].ipBlock.cidr=192.0.2.0/24,networkPolicy.metricsFrom[0].ipBlock.cidr=192.0.2.1/32": {
			"https: everyone", "grpc: 192.0.2.0/24", "metrics: 192.0.2.1/32",
		},
	} {
		chart, err := render(t, "seawall", "--set", values)
		check(t, err)
		policy := only[networkingv1.NetworkPolicy](t, chart, "NetworkPolicy").Spec
		var got []string
		for _, rule := range policy.Ingress {
			from := "everyone"
			for _, peer := range rule.From {
				switch {
				case peer.IPBlock != nil:
					from = peer.IPBlock.CIDR
				case peer.NamespaceSelector != nil:
					from = "pods"
				case reflect.DeepEqual(*peer.PodSelector, policy.PodSelector):
					from = "replicas"
				}
			}
			for _, port := range rule.Ports {
				got = append(got, port.Port.String()+": "+from)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %s, the policy admits %q, want %q", values, got, want)
		}
	}
}

func TestChartHasTheShippedAlertsAndDashboard(t *testing.T) {
	t.Parallel()
	chart, err := render(t, "seawall", "--show-only", "templates/monitoring.yaml",
		"--set", "serviceMonitor.enabled=true,prometheusRule.enabled=true,prometheusRule.labels.release=prometheus,dashboard.enabled=true")
	check(t, err)
	var alerts map[string]any
	check(t, yaml.Unmarshal([]byte(shipped(t, "deploy/monitoring/alerts.yaml")), &alerts))
	if rule := only[unstructured.Unstructured](t, chart, "PrometheusRule"); !reflect.DeepEqual(rule.Object["spec"], alerts) || rule.GetLabels()["release"] != "prometheus" {
		t.Errorf("the chart has other alerts: %v", rule)
	}
	dashboard := only[corev1.ConfigMap](t, chart, "ConfigMap")
	if text := dashboard.Data["seawall.json"]; text != shipped(t, "deploy/monitoring/dashboard.json") || !json.Valid([]byte(text)) || dashboard.Labels["grafana_dashboard"] != "1" {
		t.Errorf("the chart has another dashboard, with the labels %v", dashboard.Labels)
	}
	monitor := only[unstructured.Unstructured](t, chart, "ServiceMonitor")
	if label, _, _ := unstructured.NestedString(monitor.Object, "spec", "jobLabel"); monitor.GetLabels()[label] != "seawall" {
		t.Errorf("the job is named by %q", label)
	}
}

func TestChartAsksCertManagerForTheNamesThatAreDialled(t *testing.T) {
	t.Parallel()
	chart, err := render(t, "own", "--set", "certManager.issuerRef.name=internal,certManager.extraDNSNames={api.example}")
	check(t, err)
	certificate := only[unstructured.Unstructured](t, chart, "Certificate").Object
	names, _, _ := unstructured.NestedStringSlice(certificate, "spec", "dnsNames")
	if secret, _, _ := unstructured.NestedString(certificate, "spec", "secretName"); secret != "serving" ||
		!slices.Equal(names, []string{"seawall.own.svc", "*.seawall-replicas.own.svc", "api.example"}) {
		t.Errorf("the chart asks for %v", certificate)
	}
}

func TestASecondReplicaDropsNoAppliedPolicyUnasked(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	helm := func(verb, chart string, args ...string) error {
		_, err := output(command(t, tool("helm"), append([]string{verb, "seawall", chart, "--namespace", namespace}, args...)...))
		return err
	}
	check(t, helm("install", "test/deploy/testdata/chart-0.1.0", "--set", "image=seawall:test,tlsSecret=serving,upstreams={"+cluster.Direct().URL+"}"))
	if err := helm("upgrade", "deploy/chart", "--reuse-values", "--set", "replicas=2"); err == nil || !strings.Contains(err.Error(), "seawall policy get") {
		t.Fatalf("the upgrade gives %v", err)
	}
	check(t, helm("upgrade", "deploy/chart", "--reuse-values", "--set", "replicas=2", "--set-file", "policy=test/deploy/testdata/no-secrets.yaml"))
	set, err := cluster.Client.AppsV1().StatefulSets(namespace).Get(t.Context(), "seawall", metav1.GetOptions{})
	check(t, err)
	if pod := set.Spec.Template.Spec; !*pod.SecurityContext.RunAsNonRoot || !slices.Contains(pod.Containers[0].Args, "--peers=seawall-1."+namespace+".svc:8445") {
		t.Errorf("the upgraded pod is %v", pod)
	}
}
