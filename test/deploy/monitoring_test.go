package deploy

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const (
	alertsPage     = "docs/guides/alerts.md"
	alertTestsFile = "deploy/monitoring/alerts_test.yaml"
)

type alert struct {
	Alert, Expr string
	Annotations struct{ Summary, Runbook string }
}

func alerts(t *testing.T) (all []alert) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alert } }
	check(t, yaml.Unmarshal([]byte(shipped(t, "deploy/monitoring/alerts.yaml")), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("found no alerts")
	}
	return all
}

func TestAlertsPassTheirPromtoolTests(t *testing.T) {
	t.Parallel()
	run(t, command(t, tool("promtool"), "test", "rules", alertTestsFile))
}

func TestEveryAlertHasATestAndARunbookEntry(t *testing.T) {
	t.Parallel()
	var names []string
	for _, a := range alerts(t) {
		names = append(names, a.Alert)
		link := alertsPage + "#" + strings.ToLower(a.Alert)
		if a.Annotations.Runbook != link {
			t.Errorf("%s links to %q, want %q", a.Alert, a.Annotations.Runbook, link)
		}
		// Only a test in which it fires has its annotations.
		if !strings.Contains(shipped(t, alertTestsFile), link+"\n") {
			t.Errorf("%s fires in no test", a.Alert)
		}
	}
	if entries := captures(`(?m)^## (.*)\n\n\w`, shipped(t, alertsPage)); !slices.Equal(entries, names) {
		t.Errorf("%s has entries for %q\nthe alerts are %q", alertsPage, entries, names)
	}
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// A query is PromQL, with the text that shows its labels.
type query struct{ expr, caption string }

// dashboardQueries returns those of the panels and variables, as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []query) {
	t.Helper()
	type panel struct {
		Type, Title string
		Targets     []struct{ Expr, LegendFormat string }
		Panels      []json.RawMessage
	}
	var dashboard struct {
		Panels     []panel
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	check(t, json.Unmarshal([]byte(shipped(t, "deploy/monitoring/dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$job", "seawall", "$instance", ".*", "$__rate_interval", "5m")
	for _, p := range dashboard.Panels {
		if len(p.Panels) > 0 || p.Type != "row" && len(p.Targets) == 0 {
			t.Errorf("%q is a collapsed row or has no query, so it goes unchecked", p.Title)
		}
		for _, target := range p.Targets {
			queries = append(queries, query{variables.Replace(target.Expr), target.LegendFormat})
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			expr := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, "count by ($2) ($1)")
			queries = append(queries, query{expr: variables.Replace(expr)})
		}
	}
	return queries
}

// parts returns expressions that have a result only if each selector of q finds
// a series, and those have each label that q groups by or shows.
func (q query) parts(t *testing.T) []string {
	t.Helper()
	selectors := captures(`\b((?:seawall_\w+|process_\w+|up)\b(?:\{[^}]*\})?)`, q.expr)
	if len(selectors) == 0 {
		t.Fatalf("found no metric in %s", q.expr)
	}
	labels := captures(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`, q.caption)
	for _, list := range captures(`\b(?:by|on) \(([^)]*)\)`, q.expr) {
		labels = append(labels, strings.Split(list, ", ")...)
	}
	parts := slices.Clone(selectors)
	for _, selector := range selectors {
		name, _, _ := strings.Cut(selector, "{")
		for _, label := range labels {
			parts = append(parts, fmt.Sprintf(`%s{%s!=""}`, name, label))
		}
	}
	return parts
}

func TestQueriesFindRealMetrics(t *testing.T) {
	t.Parallel()
	var exprs []string
	for _, q := range dashboardQueries(t) {
		exprs = append(append(exprs, q.expr), q.parts(t)...)
	}
	// A healthy seawall gives most alerts no result, so only their parts must have one.
	for _, a := range alerts(t) {
		exprs = append(exprs, query{a.Expr, a.Annotations.Summary}.parts(t)...)
	}
	series := exportedSeries(t)
	check(t, haveResults(t, series, exprs))

	for _, wrong := range []query{
		{expr: `seawall_connections_opened`},
		{expr: `seawall_proxy_requests_total{level="heartbeat"}`},
		{expr: `sum by (pool) (seawall_proxy_requests_total)`},
		{expr: `seawall_upstream_ready`, caption: "{{apiserver}}"},
	} {
		if haveResults(t, series, wrong.parts(t)) == nil {
			t.Errorf("the check passes %+v", wrong)
		}
	}
}

// haveResults has promtool evaluate exprs on series that all rise steadily.
func haveResults(t *testing.T, series, exprs []string) error {
	t.Helper()
	type input struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	// A probe expects no samples.
	type probe struct {
		Expr     string `json:"expr"`
		EvalTime string `json:"eval_time"`
	}
	var test struct {
		Interval string  `json:"interval"`
		Inputs   []input `json:"input_series"`
		Probes   []probe `json:"promql_expr_test"`
	}
	test.Interval = "1m"
	for _, s := range series {
		test.Inputs = append(test.Inputs, input{s, "1+1x2"})
	}
	for _, expr := range slices.Compact(slices.Sorted(slices.Values(exprs))) {
		test.Probes = append(test.Probes, probe{"absent(" + expr + ")", "2m"})
	}
	content, err := yaml.Marshal(map[string][]any{"tests": {test}})
	check(t, err)
	file := filepath.Join(t.TempDir(), "test.yaml")
	writeFile(t, file, content)
	_, err = output(command(t, tool("promtool"), "test", "rules", file))
	return err
}
