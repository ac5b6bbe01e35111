//go:build extended

// Package conformance runs Kubernetes' own tests of its API machinery, directly and through seawall.
package conformance

import (
	"encoding/xml"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"seawall.dev/seawall/test/cluster"
	"seawall.dev/seawall/test/controlplane"
)

var focus = flag.String("focus", `\[sig-api-machinery\]`, "run the specs that match")

// needContainers are the specs that deploy a server, which a hollow node does not run.
const needContainers = `AdmissionWebhook|CustomResourceConversionWebhook|CustomResourceFieldSelectors|Aggregator|Aggregated APIServer|sample-apiserver`

// The other labels ask for a cloud, or for APIs that are off by default.
const runsHere = `!Disruptive && !Flaky && !Feature:OffByDefault && !Feature:StorageVersionAPI`

// Seawall may copy anything, keeps what the suite reads most, and answers even a lone reader.
const (
	mirrored = "--mirror=pods,configmaps,podtemplates,namespaces,services,serviceaccounts,replicationcontrollers,resourcequotas,deployments.apps,replicasets.apps"
	policy   = "{apiVersion: seawall.dev/v1alpha1, kind: Policy, rules: [{name: from-memory, match: {levels: [people, workloads], verbs: [list, watch]}, level: lowest}]}"
	grant    = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: copy-anything}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: copy-anything}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: copy-anything}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: seawall}]
`
)

// A verdict is how a spec ended: "passed", "skipped", or a way of failing.
type verdict struct {
	Name    string `xml:"name,attr"`
	Status  string `xml:"status,attr"`
	Failure struct {
		Text string `xml:",chardata"`
	} `xml:"failure"`
}

func TestTheSuiteEndsTheSameThroughSeawall(t *testing.T) {
	root, err := controlplane.Checkout()
	if err != nil {
		t.Fatal(err)
	}
	reports := filepath.Join(root, ".report", "conformance")
	if err := os.RemoveAll(reports); err != nil {
		t.Fatal(err)
	}
	// Each route has a cluster of its own. The suite mostly waits, so they run side by side.
	var direct, proxied map[string]verdict
	var directErr, proxiedErr error
	var both sync.WaitGroup
	both.Go(func() { direct, directErr = runSuite(t, filepath.Join(reports, "direct"), true) })
	both.Go(func() { proxied, proxiedErr = runSuite(t, filepath.Join(reports, "seawall"), false) })
	if both.Wait(); errors.Join(directErr, proxiedErr) != nil {
		t.Fatal(errors.Join(directErr, proxiedErr))
	}

	passed := map[bool]int{}
	for _, name := range slices.Sorted(maps.Keys(direct)) {
		want, got := direct[name], proxied[name]
		for bypass, v := range map[bool]verdict{true: want, false: got} {
			if v.Status == "passed" {
				passed[bypass]++
			}
		}
		switch {
		case got.Status != want.Status:
			t.Errorf("%s\n%s directly, but %s through seawall\n%.1000s%.1000s", name, want.Status, got.Status, want.Failure.Text, got.Failure.Text)
		case want.Status != "passed" && want.Status != "skipped":
			t.Logf("%s\n%s both ways\n%.300s", name, want.Status, want.Failure.Text)
		}
	}
	t.Logf("Specs passed: %d directly, and %d through seawall. The logs are in %s.", passed[true], passed[false], reports)
	if passed[true] == 0 {
		t.Error("no spec passed")
	}
}

func runSuite(t *testing.T, reports string, bypass bool) (_ map[string]verdict, err error) {
	policyFile := filepath.Join(reports, "policy.yaml")
	if err := errors.Join(os.MkdirAll(reports, 0o700), os.WriteFile(policyFile, []byte(policy), 0o600)); err != nil {
		return nil, err
	}
	c, err := cluster.Start(t.Context(), cluster.Options{
		// One spec waits for a compaction.
		ControlPlane: controlplane.Options{APIServerFlags: []string{"--etcd-compaction-interval=1m"}},
		Nodes:        2, Bypass: bypass, SeawallFlags: []string{mirrored, "--policy=" + policyFile},
		Prepare: func(cp *controlplane.ControlPlane) error { return cp.Apply(t.Context(), []byte(grant)) },
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Whole(), keepLogs(c, reports), c.Stop()) }()
	output, err := os.Create(filepath.Join(reports, "suite.log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	t.Logf("Running the suite; follow it in %s", output.Name())
	suite := exec.CommandContext(t.Context(), filepath.Join(c.Programs, "ginkgo"), "--procs=8", "--no-color", "--silence-skips", "--timeout=30m",
		"--focus="+*focus, "--skip="+needContainers, "--label-filter="+runsHere, "--output-dir="+reports, "--junit-report=junit.xml",
		filepath.Join(c.Programs, "e2e.test"), "--", "--provider=skeleton", "--kubeconfig="+c.Kubeconfig, "--kubectl-path="+c.Tools.Kubectl, "--dump-logs-on-failure=false")
	suite.Env, suite.Stdout, suite.Stderr = []string{"HOME=" + c.Dir, "TMPDIR=" + c.Dir}, output, output
	ended := suite.Run() // it fails if any spec does
	verdicts, err := readVerdicts(filepath.Join(reports, "junit.xml"))
	if err != nil {
		return nil, errors.Join(ended, err)
	}
	for _, s := range c.Seawalls {
		err = errors.Join(err, checkMirrorWasUsed(t, s))
	}
	return verdicts, err
}

func readVerdicts(path string) (map[string]verdict, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var report struct {
		Verdicts []verdict `xml:"testsuite>testcase"`
	}
	err = xml.Unmarshal(text, &report)
	specs := map[string]verdict{}
	for _, v := range report.Verdicts {
		if name, isSpec := strings.CutPrefix(v.Name, "[It] "); isSpec {
			specs[name] = v
		}
	}
	return specs, err
}

func checkMirrorWasUsed(t *testing.T, s *controlplane.Seawall) error {
	metrics, err := s.Metrics(t.Context())
	if err != nil {
		return err
	}
	served := func(kind string) float64 {
		return metrics.Sum("seawall_mirror_requests_total", controlplane.Labels{"kind": kind, "result": "served"})
	}
	summary := fmt.Sprintf("The mirror answered %.0f LISTs and %.0f watches, and seawall refused %.0f requests",
		served("list"), served("watch"), metrics.Sum("seawall_admission_rejected_requests_total", nil))
	if t.Log(summary); served("list")+served("watch") == 0 {
		return errors.New("the mirror took no part")
	}
	return nil
}

func keepLogs(c *cluster.Cluster, reports string) error {
	logs, err := filepath.Glob(filepath.Join(c.Dir, "*.log"))
	for _, path := range logs {
		text, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(reports, filepath.Base(path)), text, 0o600))
	}
	return err
}
