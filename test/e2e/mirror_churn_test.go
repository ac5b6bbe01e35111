package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

const (
	widgetsAPI  = "/apis/mirror.example.com/v1"
	widgetsName = "widgets.mirror.example.com"
	// widgetsDefinition takes the schema of the spec's size.
	widgetsDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.mirror.example.com}
spec:
  group: mirror.example.com
  names: {plural: widgets, kind: Widget, listKind: WidgetCollection}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: %s}}}}
`
)

// In etcd's order "a-b/x" comes before "a/x", and in that of namespaces after it.
var churnNamespaces = []string{"a", "a-b", "c"}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A churned names one resource of the differential test.
type churned struct {
	api, resource string
	namespaced    bool
}

var (
	churnedPods    = churned{"/api/v1", "pods", true}
	churnedNodes   = churned{"/api/v1", "nodes", false}
	churnedWidgets = churned{widgetsAPI, "widgets", true}
)

func (c churned) path(namespace string) string {
	if namespace == "" {
		return c.api + "/" + c.resource
	}
	return c.api + "/namespaces/" + namespace + "/" + c.resource
}

func pickChurned(random *rand.Rand) churned {
	return pick(random, churnedPods, churnedPods, churnedPods, churnedWidgets, churnedWidgets, churnedNodes)
}

// A churn makes random writes.
type churn struct {
	random *rand.Rand
	writer *client
	// present has the objects' paths.
	present map[string]bool
	// acknowledged is the revision of the last write that has returned.
	acknowledged atomic.Int64
	writes       int
}

func newChurn(t *testing.T, cp *controlplane.ControlPlane, seed uint64, writer *client) *churn {
	for _, namespace := range churnNamespaces {
		check(t, cp.CreateNamespace(t.Context(), namespace))
	}
	check(t, cp.Apply(t.Context(), fmt.Appendf(nil, widgetsDefinition, "{type: integer}")))
	writer.waitFor(t, http.StatusOK, get(churnedWidgets.path("")))
	return &churn{random: rand.New(rand.NewPCG(seed, 1)), writer: writer, present: map[string]bool{}}
}

func (c *churn) run(ctx context.Context, writes int) error {
	for range writes {
		got, err := c.writer.try(ctx, c.next())
		if err != nil || got.code/100 != 2 {
			return fmt.Errorf("a write got %s: %w", got, err)
		}
		if _, after, found := strings.Cut(string(got.body), `"resourceVersion":"`); found {
			revision, _ := strconv.ParseInt(after[:strings.IndexByte(after, '"')], 10, 64)
			c.acknowledged.Store(max(revision, c.acknowledged.Load()))
		}
		c.writes++
	}
	return nil
}

func (c *churn) next() request {
	r, what, namespace := c.random, pickChurned(c.random), ""
	if what.namespaced {
		namespace = pick(r, churnNamespaces...)
	}
	name := fmt.Sprint("o", r.IntN(14))
	path := what.path(namespace) + "/" + name
	patch := func(subresource, body string) request {
		return request{method: http.MethodPatch, path: path + subresource, body: []byte(body)}.with("Content-Type", "application/merge-patch+json")
	}
	exists := c.present[path]
	switch n := r.IntN(10); {
	case !exists:
		c.present[path] = true
		return post(what.path(namespace), runtime.ContentTypeJSON, c.newObject(what, name))
	case n < 2:
		delete(c.present, path)
		return request{method: http.MethodDelete, path: path + "?gracePeriodSeconds=0"}
	case n < 6:
		return patch("", fmt.Sprintf(`{"metadata":{"labels":{"tier":%s}}}`, pick(r, `"web"`, `"db"`, `""`, "null")))
	case n < 8 && what == churnedPods:
		return patch("/status", fmt.Sprintf(`{"status":{"phase":%q}}`, pick(r, "Pending", "Running")))
	default:
		return patch("", fmt.Sprintf(`{"metadata":{"annotations":{"note":"<%d> \"é\u2028\""}}}`, r.Int()))
	}
}

// newObject is large enough for a LIST of them to be gzipped.
func (c *churn) newObject(what churned, name string) []byte {
	rest := map[churned]string{
		churnedPods:    fmt.Sprintf(`"spec":{"nodeName":%q,"containers":[{"name":"c","image":"i"}]}`, pick(c.random, "", "n1", "n2", "n3")),
		churnedNodes:   `"spec":{}`,
		churnedWidgets: `"apiVersion":"mirror.example.com/v1","kind":"Widget","spec":{}`,
	}[what]
	padding := strings.Repeat(fmt.Sprint(c.random.Int()), c.random.IntN(800))
	return fmt.Appendf(nil, `{"metadata":{"name":%q,"labels":{"app":%q},"annotations":{"padding":%q}},%s}`, name, pick(c.random, "x", "y"), padding, rest)
}

// A read is a random choice of objects and of their form.
type read struct {
	path                         string
	selectors                    url.Values
	protobuf, metadataOnly, gzip bool
	custom                       bool
}

func newRead(r *rand.Rand) read {
	what := pickChurned(r)
	q := read{selectors: url.Values{}, custom: what == churnedWidgets, metadataOnly: r.IntN(4) == 0, gzip: r.IntN(2) == 0, path: what.path("")}
	q.protobuf = !q.custom && r.IntN(2) == 0
	byField := []string{"metadata.name=o3", "metadata.name!=o3"}
	if what.namespaced {
		q.path = what.path(pick(r, append([]string{"", "", "", "empty"}, churnNamespaces...)...))
		byField = append(byField, "metadata.namespace=a", "metadata.namespace!=a", "metadata.namespace=c,metadata.name=o5")
	}
	if what == churnedPods {
		byField = append(byField, "spec.nodeName=n1", "spec.nodeName=", "spec.nodeName!=n2", "status.phase=Running", "status.phase!=Running,spec.nodeName==n2")
	}
	if r.IntN(2) == 0 {
		q.selectors.Set("fieldSelector", pick(r, byField...))
	}
	if r.IntN(3) == 0 {
		q.selectors.Set("labelSelector", pick(r, "tier=web", "tier", "!tier", "tier=", "tier!=db", "tier in (web,db),app=x", "app notin (x)"))
	}
	return q
}

// request takes further parameters, as names and values in turn.
func (q read) request(parameters ...string) request {
	query := maps.Clone(q.selectors)
	for pair := range slices.Chunk(parameters, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	accept := runtime.ContentTypeJSON
	if q.protobuf {
		accept = runtime.ContentTypeProtobuf
	}
	if q.metadataOnly {
		accept += ";g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
		if !query.Has("watch") {
			accept += "List"
		}
	}
	r := get(q.path+"?"+query.Encode()).with("Accept", accept)
	if q.gzip {
		r = r.with("Accept-Encoding", "gzip")
	}
	return r
}

func (q read) watchFrom(revision string, parameters ...string) request {
	return q.request(append(parameters, "watch", "true", "allowWatchBookmarks", "true", "resourceVersion", revision)...)
}

func (q read) same(got, want []byte) error {
	if string(got) == string(want) || q.custom && q.metadataOnly && sameJSON(got, want) {
		return nil
	}
	return firstDifference(got, want)
}
