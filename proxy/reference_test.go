package proxy

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	metricsPage = "../docs/reference/metrics.md"
	tableStart  = "<!-- The rest is generated from the code by make generate. -->\n"
)

type metric struct {
	help   string
	labels []string
}

// A Desc tells what it holds only as text.
var descParts = regexp.MustCompile(`fqName: "(\w+)", help: (".*?"), (?:unit: ".*?", )?constLabels: \{(\w*).*?\}, variableLabels: \{(.*)\}\}$`)

// metricsOf takes both what is described, which has the series that are yet to
// appear, and what is gathered, which has those of collectors that describe nothing.
func metricsOf(t *testing.T, registry *prometheus.Registry) map[string]metric {
	metrics := map[string]metric{}
	families, err := registry.Gather()
	check(t, err)
	for _, family := range families {
		m := metric{help: family.GetHelp()}
		for _, label := range family.GetMetric()[0].GetLabel() {
			m.labels = append(m.labels, label.GetName())
		}
		metrics[family.GetName()] = m
	}
	descriptions := make(chan *prometheus.Desc, 1000)
	registry.Describe(descriptions)
	close(descriptions)
	for desc := range descriptions {
		parts := descParts.FindStringSubmatch(desc.String())
		if parts == nil {
			t.Fatalf("cannot read %s", desc)
		}
		help, err := strconv.Unquote(parts[2])
		check(t, err)
		metrics[parts[1]] = metric{help, strings.FieldsFunc(parts[3]+","+parts[4], func(c rune) bool { return c == ',' })}
	}
	maps.DeleteFunc(metrics, func(name string, _ metric) bool { return !strings.HasPrefix(name, "seawall_") })
	return metrics
}

func TestReferenceIsCurrent(t *testing.T) {
	r := newRig(t, func(_ *rig, c *Config) { c.ShareLists, c.ShareNodeReviews = true, true })
	check(t, r.joinReplicas(new(clientv3.Client), r.state, ""))
	r.await("the upstream's window", func() bool { return r.parts.windows[exchange.DefaultGroup].Of(r.upstreams.All()[0].Host) > 0 })
	metrics := metricsOf(t, r.registry)
	direct := newRig(t, func(*rig, *Config) {})
	check(t, direct.joinReplicas(nil, direct.state, ""))
	maps.Copy(metrics, metricsOf(t, direct.registry))

	page, err := os.ReadFile(metricsPage)
	check(t, err)
	introduction, _, _ := strings.Cut(string(page), tableStart)
	want := introduction + tableStart + "\n| Metric | Labels | Meaning |\n|---|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		var labels []string
		for _, label := range metrics[name].labels {
			labels = append(labels, "`"+label+"`")
		}
		want += fmt.Sprintf("| `%s` | %s | %s |\n", name, strings.Join(labels, ", "), metrics[name].help)
	}
	if os.Getenv("SEAWALL_UPDATE_DOCS") == "1" {
		check(t, os.WriteFile(metricsPage, []byte(want), 0o644))
	} else if string(page) != want {
		t.Errorf("%s is out of date; run make generate", metricsPage)
	}
}
