package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

var etcdQuota = flag.Int64("etcd-quota-mib", 64, "the quota of the etcd that a writer tries to fill")

// A reporter writes objects of 100 KB, 20 a second.
type reporter struct {
	*client
	account
	updates bool
}

func newWriter(t *testing.T, cp *controlplane.ControlPlane, s *controlplane.Seawall) (account, *client) {
	t.Helper()
	a := newAccount(t, cp)
	bind(t, cp, a.user, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"*"}})
	c := connect(t, s.Endpoint, a.newToken(t))
	c.waitFor(t, http.StatusCreated, postConfigMap(a.namespace, "first"))
	return a, c
}

func putConfigMap(namespace, name, content string) request {
	r := post(configMapsPath(namespace)+"/"+name, runtime.ContentTypeJSON, fmt.Appendf(nil, `{"metadata":{"name":%q},"data":{"content":%q}}`, name, content))
	r.method = http.MethodPut
	return r
}

// writeUntil has a bystander write too, none of whose writes may fail.
func (r reporter) writeUntil(t *testing.T, s *controlplane.Seawall, done func(response) bool) {
	t.Helper()
	other, bystander := newWriter(t, r.cp, s)
	ticks := time.NewTicker(time.Second / 20)
	defer ticks.Stop()
	for deadline := time.Now().Add(5 * patience); time.Now().Before(deadline); <-ticks.C {
		write := putConfigMap(r.namespace, "first", unique("report")+strings.Repeat("x", 100_000))
		if !r.updates {
			write = post(configMapsPath(r.namespace), runtime.ContentTypeJSON, []byte(strings.Replace(string(write.body), `"first"`, `"`+unique("report")+`"`, 1)))
		}
		got := r.do(t, write)
		if bystander.expect(t, http.StatusOK, putConfigMap(other.namespace, "first", unique("state"))); done(got) {
			return
		}
	}
	t.Fatal("the writer never came to an end")
}

func etcdSize(t *testing.T, cp *controlplane.ControlPlane) int64 {
	t.Helper()
	const name = "etcd_mvcc_db_total_size_in_bytes"
	metrics, err := cp.EtcdMetrics(t.Context(), name)
	check(t, err)
	return int64(metrics.Sum(name, nil))
}

func TestOneWriterCannotFillEtcd(t *testing.T) {
	t.Parallel()
	for name, updates := range map[string]bool{"creates": false, "updates": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			quota := *etcdQuota << 20
			cp := startControlPlane(t, controlplane.Options{EtcdQuota: quota})
			s := startSeawall(t, cp, fmt.Sprint("--etcd-quota=", quota))
			r := reporter{updates: updates}
			r.account, r.client = newWriter(t, cp, s)
			// It goes on past its first pause, and so tries again.
			var first time.Time
			r.writeUntil(t, s, func(got response) bool {
				switch {
				case got.code >= http.StatusInternalServerError:
					t.Fatalf("etcd is full: %s", got)
				case got.code/100 == 2 || !first.IsZero():
				case !strings.Contains(string(got.body), "quota") || etcdSize(t, cp) < quota*85/100: // a restore of that much would fit
					t.Fatalf("at %d bytes, it got %s", etcdSize(t, cp), got)
				case got.code == http.StatusForbidden:
					first = time.Now()
				}
				return !first.IsZero() && time.Since(first) > 8*time.Second
			})
			t.Logf("etcd has %.1f of %d MiB", float64(etcdSize(t, cp))/(1<<20), *etcdQuota)
			createConfigMap(t, cp, r.namespace, "no-alarm", "")
			r.expect(t, http.StatusOK, request{method: http.MethodDelete, path: configMapsPath(r.namespace) + "/first"})
			if got := newCLI(s).run(t, "report"); !strings.Contains(strings.Join(strings.Fields(got), " "), "those writes are refused") {
				t.Errorf("the report is:\n%s", got)
			}
		})
	}
}

func TestAWriterThatFillsEtcdIsNamed(t *testing.T) {
	t.Parallel()
	quota := *etcdQuota << 20
	cp := startControlPlane(t, controlplane.Options{EtcdQuota: quota})
	s := startSeawall(t, cp)
	var r reporter
	r.account, r.client = newWriter(t, cp, s)
	failed := 0
	r.writeUntil(t, s, func(response) bool { return strings.Contains(s.Log(), "a workload keeps growing etcd") })
	growth := query(t, newCLI(s), "top --once", new(policyv1.TopResponse)).GetEtcdGrowths()[0]
	t.Logf("it was named at %d of %d MiB", growth.GetSize()>>20, quota>>20)
	if growth.GetWorkload() != r.user || growth.GetResource() != "configmaps" || growth.GetBytesPerSecond() == 0 || growth.GetLeft() != nil || growth.GetSize() > 100<<20 {
		t.Errorf("got %v", growth)
	}
	wantAbove(t, s, "seawall_workload_written_bytes_total", labels{"workload": r.user}, 16<<20)

	for filler := strings.Repeat("x", 900_000); failed < 50; {
		if r.do(t, putConfigMap(r.namespace, "first", unique("report")+filler)).code >= http.StatusInternalServerError {
			failed, filler = failed+1, ""
		}
	}
	waitForMetric(t, s, "seawall_workload_upstream_errors_total", labels{"workload": r.user}, failed)
	eventually(t, func() error {
		report, top := newCLI(s).run(t, "report"), newCLI(s).run(t, "top --once")
		if !strings.HasPrefix(report, "The apiserver was failing") || !strings.Contains(report, "grows etcd") || !strings.Contains(top, "5xx/s") {
			return fmt.Errorf("got:\n%s\n%s", report, top)
		}
		return nil
	})
}
