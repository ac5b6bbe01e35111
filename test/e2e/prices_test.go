package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestAStormOfGETsIsNamedAndMatchedByRules(t *testing.T) {
	s := startSeawall(t, shared)
	operator := newCLI(s)
	const thresholds = "storms: {minCostPerSecond: 1ms}\n"
	operator.apply(t, thresholds)
	workload, fleet := newFleet(t, s)
	grant(t, shared, workload.user, authorizationv1.ResourceAttributes{Verb: "get", Resource: "configmaps"})
	createConfigMap(t, shared, workload.namespace, "large", strings.Repeat("x", 600<<10))
	createConfigMap(t, shared, workload.namespace, "small", "x")
	large, small := get(configMapsPath(workload.namespace)+"/large"), get(configMapsPath(workload.namespace)+"/small")
	t.Run("named", func(t *testing.T) {
		pollEvery(t, time.Second, fleet, large.with("Accept-Encoding", "gzip"))
		waitForMetric(t, s, "seawall_storm_clients", labels{"workload": workload.user, "shape": "get configmaps"}, agents)
		if rows := query(t, operator, "top", new(policyv1.TopResponse)).GetUsage(); rows[0].Workload != workload.user || !rows[0].Storm {
			t.Errorf("top starts with %v", rows[0])
		}
	})
	for _, match := range []string{"storm: true", "minCost: 5ms"} {
		operator.apply(t, thresholds+fmt.Sprintf("rules: [{name: refuse, match: {levels: [workloads], users: [%q], %s}, deny: {}}]", workload.user, match))
		check(t, fleet[0].do(t, large).isRefusal(http.StatusForbidden))
		fleet[0].expect(t, http.StatusOK, small)
	}
}

func TestAWriteCostsItsWatchersAndAWatchItsEvents(t *testing.T) {
	const watchers = 60
	s := startSeawall(t, shared)
	operator, admin := newCLI(s), connect(t, s.Endpoint, shared.Admin)
	workload, fleet := newFleet(t, s)
	grant(t, shared, workload.user, authorizationv1.ResourceAttributes{Verb: "watch", Resource: "configmaps"})
	path := configMapsPath(workload.namespace)
	costOf := func(args string) time.Duration {
		return query(t, operator, "explain --user "+workload.user+" "+args, new(policyv1.ExplainResponse)).GetCost().AsDuration()
	}
	watch := path + "?watch=1&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"
	unwatched, quiet := costOf("POST "+path), costOf(watch)
	for i := range watchers {
		fleet[i%agents].watch(t, watch)
	}
	if watched := costOf("POST " + path); watched-unwatched < watchers*40*time.Microsecond {
		t.Errorf("a write costs %v, and %v with %d watchers", unwatched, watched, watchers)
	}
	eventually(t, func() error {
		if admin.expect(t, http.StatusCreated, postConfigMap(workload.namespace, unique("changed"))); costOf(watch) <= quiet {
			return fmt.Errorf("a watch still costs %v", quiet)
		}
		return nil
	})
}
