//go:build extended

package node

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"seawall.dev/seawall/test/machine"
	"seawall.dev/seawall/test/pki"
)

const (
	// lastRelease is the commit whose chart must upgrade.
	lastRelease = "ba027e5"
	required    = "--set image=$IMAGE,tlsSecret=seawall-tls,upstreams={https://$NODE:6443}"
)

// A chart is a release of two replicas with no etcd.
type chart struct{ node }

// prepareNamespace makes one that admits only restricted pods, with a certificate.
func (n node) prepareNamespace(name string) {
	ca, err := pki.NewCA("seawall's own")
	check(n.T, err)
	serving, err := ca.IssueServing("seawall", "seawall."+name+".svc")
	check(n.T, err)
	check(n.T, errors.Join(serving.Write(filepath.Join(n.Home, "tls.crt"), filepath.Join(n.Home, "tls.key")), pki.ReplaceFile(filepath.Join(n.Home, "ca.crt"), ca.CertPEM)))
	n.Run(fmt.Sprintf(`kubectl create namespace %[1]s
		kubectl label namespace %[1]s pod-security.kubernetes.io/enforce=restricted
		kubectl -n %[1]s create secret tls seawall-tls --cert tls.crt --key tls.key`, name))
}

func (n node) awaitRollout(namespace, object string) {
	n.T.Helper()
	n.Await("kubectl -n "+namespace+" rollout status --timeout=60s "+object, "")
}

const storageClass = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: kubernetes.io/no-provisioner,
  metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`

const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {
  storageClassName: local, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /var/lib/%[1]s},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`

func (n node) installChart() chart {
	n.apply(storageClass)
	for _, name := range []string{"volume-0", "volume-1"} {
		n.Run("mkdir /var/lib/" + name)
		n.apply(fmt.Sprintf(volume, name))
	}
	n.prepareNamespace("seawall")
	n.Await("kubectl -n kube-public get configmap kube-root-ca.crt", "")
	n.Run("helm install seawall deploy/chart -n seawall " + required + " --set replicas=2 --set-file routing.ca=ca.crt")
	n.awaitRollout("seawall", "statefulset/seawall")
	c := chart{n}
	n.Await(c.seawall(0, "top --once"), "showing 2 of 2")
	n.Await(c.seawall(0, "mode enforce --reason a-test"), "Seawall enforces")
	return c
}

func (chart) seawall(replica int, args string) string {
	return fmt.Sprintf("kubectl -n seawall exec seawall-%d -- seawall %s", replica, args)
}

// deploy runs agents with a service account of their name, which may read ConfigMaps.
func (c chart) deploy(name string, pods int, args string) {
	c.Run(fmt.Sprintf(`kubectl -n telemetry create serviceaccount %[1]s
		kubectl -n telemetry create rolebinding %[1]s --role reader --serviceaccount telemetry:%[1]s`, name))
	c.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: telemetry}, spec: {
  replicas: %d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {
    serviceAccountName: %[1]s, containers: [{name: agent, image: "agent:test", args: [%[3]s]}]}}}}`, name, pods, args))
	c.awaitRollout("telemetry", "deployment/"+name)
}

const bystanders, bystandersLog = 8, "kubectl -n telemetry logs --tail=-1 -l app=bystander"

func (c chart) expectLabelledPodsToBeRouted() {
	c.Run(`kubectl create namespace telemetry
		kubectl label namespace telemetry seawall.dev/route=seawall
		kubectl -n telemetry create role reader --verb get,list --resource configmaps`)
	c.deploy("bystander", bystanders, "-get=/api/v1/namespaces/telemetry/configmaps/kube-root-ca.crt, -every=100ms")
	c.Await(bystandersLog, "served by https://seawall.seawall.svc:443")
	machine.Eventually(c.T, func() error {
		rows, err := c.Try(c.seawall(1, "top --once") + " | awk '/^telemetry.bystander/ { print $4 }'")
		if err == nil && strings.TrimSpace(rows) != fmt.Sprint(bystanders) {
			return fmt.Errorf("top shows %q of the labelled pods", rows)
		}
		return err
	})
}

// firstAnswer asks one replica as a service account, again and again until it answers.
func (c chart) firstAnswer(replica int, account string) (code int, body string) {
	client, err := rest.HTTPClientFor(&rest.Config{
		BearerToken: strings.TrimSpace(c.Run("kubectl -n telemetry create token " + account)), Timeout: 5 * time.Second,
		TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(c.Home, "ca.crt"), ServerName: "seawall.seawall.svc"},
	})
	check(c.T, err)
	machine.Eventually(c.T, func() error {
		address, err := c.Try(fmt.Sprintf("kubectl -n seawall get pod seawall-%d -o jsonpath={.status.podIP}", replica))
		if err != nil || address == "" {
			return errors.Join(errors.New("the pod has no address"), err)
		}
		response, err := client.Get("https://" + address + ":8443/api")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		code, body = response.StatusCode, string(text)
		return err
	})
	return code, body
}

func (c chart) expectBlocked(replica int, account string) {
	c.T.Helper()
	if code, body := c.firstAnswer(replica, account); code != http.StatusTooManyRequests || !strings.Contains(body, "too-eager") {
		c.T.Fatalf("seawall-%d answers %s with %d %s", replica, account, code, body)
	}
}

func (c chart) expectBlocksToOutliveEitherPod() {
	block := func(account string) string {
		c.Run("kubectl -n telemetry create serviceaccount " + account)
		return "block serviceaccount telemetry/" + account + " --reason too-eager"
	}
	command, began := c.seawall(0, block("offender")), time.Now()
	output := c.Run(command)
	c.expectBlocked(1, "offender")
	c.expectBlocked(0, "offender")
	c.T.Logf("Both replicas had refused the account %v after kubectl exec began:\n%s", time.Since(began).Round(time.Millisecond), output)

	for deleted := range 2 {
		// This block comes while the pod is away, so its volume cannot have it.
		account := fmt.Sprint("meanwhile-", deleted)
		command := c.seawall(1-deleted, block(account))
		c.Run(fmt.Sprintf("kubectl cordon %s && kubectl -n seawall delete pod seawall-%d", nodeName, deleted))
		if output, err := c.Try(command); err == nil || !strings.Contains(output, fmt.Sprintf("seawall-%d.seawall.svc:8445: NOT REACHED", deleted)) {
			c.T.Errorf("a block that misses a replica prints\n%s", output)
		}
		c.Run("kubectl uncordon " + nodeName)
		c.expectBlocked(deleted, account)
		c.expectBlocked(deleted, "offender")

		command, began := c.seawall(1-deleted, block(fmt.Sprint("after-", deleted))), time.Now()
		c.Run(command)
		c.expectBlocked(deleted, fmt.Sprint("after-", deleted))
		c.T.Logf("A new block reached the new seawall-%d within %v.", deleted, time.Since(began).Round(time.Millisecond))
		c.awaitRollout("seawall", "statefulset/seawall")
	}
	c.Await(c.seawall(0, "report | grep -c 'left out' || true"), "0")
}

func (c chart) expectNoFailureWhenAPodIsDeletedInAStorm() {
	var filler strings.Builder
	for i := range 300 {
		fmt.Fprintf(&filler, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: filler-%d, namespace: telemetry}, data: {text: %s}}\n", i, strings.Repeat("x", 20_000))
	}
	c.apply(filler.String())
	c.deploy("storm", 30, "-get=/api/v1/namespaces/telemetry/configmaps, -every=10ms")
	c.Await(c.seawall(0, "top --once"), "! Storm   telemetry/storm")
	count := func() (served, failed int) {
		log := c.Run(bystandersLog)
		return strings.Count(log, "served by"), strings.Count(log, "failed:")
	}
	before, _ := count()
	for deleted := range 2 {
		c.Run(fmt.Sprint("kubectl -n seawall delete pod seawall-", deleted))
		c.awaitRollout("seawall", "statefulset/seawall")
	}
	after, failed := count()
	c.T.Logf("While each pod was deleted in a storm, %d of the bystanders' requests were served. %d have failed since they started, and the slowest took %s ms.",
		after-before, failed, strings.TrimSpace(c.Run(bystandersLog+" | awk '{ print $NF }' | sort -n | tail -n 1")))
	if failed > 0 || after == before {
		c.T.Error(c.Run(bystandersLog + " | grep failed: | sort | uniq -c"))
	}
	c.Run("kubectl -n telemetry delete deployments --all")
}

func (n node) expectTheReleasedChartToUpgrade() {
	n.prepareNamespace("earlier")
	n.Run(fmt.Sprintf("mkdir released && git -C %s archive %s deploy/chart | tar -x -C released", n.checkout, lastRelease))
	n.Run("helm install seawall released/deploy/chart -n earlier " + required + " --set observe=false")
	n.awaitRollout("earlier", "statefulset/seawall")
	n.Run("kubectl -n earlier exec seawall-0 -- seawall policy get >policy.yaml")
	for _, values := range []string{"--reuse-values", "--values released/deploy/chart/values.yaml " + required, "--reuse-values --set replicas=2 --set-file policy=policy.yaml"} {
		n.Run("helm upgrade seawall deploy/chart -n earlier " + values)
		n.awaitRollout("earlier", "statefulset/seawall")
	}
	n.Await("kubectl -n earlier exec seawall-0 -- seawall top --once", "showing 2 of 2")
}
