package parse_test

import (
	"fmt"
	"strings"
	"testing"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestShapes(t *testing.T) {
	const whole, replay, noLoad = "list pods, cluster scope", "watch pods, cluster scope", ""
	for target, want := range map[string]string{
		"/api/v1/pods":                                  whole,
		"/api/v1/pods?limit=500":                        whole + ", paged",
		"/api/v1/pods?limit=500&resourceVersion=7":      whole + ", paged",
		"/api/v1/pods?limit=10&resourceVersion=0":       whole,
		"/api/v1/pods?limit=1&resourceVersion=00":       whole + ", paged",
		"/api/v1/pods?shardSelector=x":                  whole + ", by shard",
		"/api/v1/pods?limit=-1":                         whole,
		"/api/v1/pods?limit=1;x=2":                      whole,
		"/api/v1/pods?labelSelector=b!=1,a&limit=bogus": whole,

		"/api/v1/pods?watch=1":                                          replay,
		"/api/v1/pods?watch=1&resourceVersion=0":                        replay,
		"/api/v1/pods?watch=1&resourceVersion=00":                       replay,
		"/api/v1/watch/pods":                                            replay,
		"/api/v1/pods?watch=1&resourceVersion=7&sendInitialEvents=true": replay,
		"/api/v1/pods?watch=1&resourceVersion=7":                        noLoad,
		"/api/v1/pods?watch=1&sendInitialEvents=false":                  noLoad,
		"/apis/metrics.k8s.io/v1beta1/pods":                             noLoad,

		"/api/v1/namespaces/a/pods?labelSelector=b!=1,a":               "list pods, namespace scope, by label a exists; label b !=",
		"/api/v1/pods?fieldSelector=spec.nodeName=n":                   "list pods, node scope, by field spec.nodeName =",
		"/api/v1/pods?fieldSelector=spec.nodeName=":                    whole + ", by field spec.nodeName =",
		"/api/v1/pods?fieldSelector=spec.nodeName!=n":                  whole + ", by field spec.nodeName !=",
		"/api/v1/pods?fieldSelector=metadata.name=p":                   whole + ", by field metadata.name =",
		"/api/v1/namespaces/a/pods?fieldSelector=metadata.name=p":      "list pods, object scope, by field metadata.name =",
		"/api/v1/nodes?fieldSelector=metadata.name=n":                  "list nodes, object scope, by field metadata.name =",
		"/apis/example.com/v1/pods?fieldSelector=spec.nodeName=n":      "list pods.example.com, cluster scope, by field spec.nodeName =",
		"/apis/cilium.io/v2/ciliumendpoints?limit=5&resourceVersion=0": "list ciliumendpoints.cilium.io, cluster scope",
	} {
		got := noLoad
		if load := stagetest.Request(stagetest.User("u"), "GET "+target).Load; load != nil {
			got = load.Shape.String()
		}
		if got != want {
			t.Errorf("%s is %q, want %q", target, got, want)
		}
	}
}

func TestContinuationKeepsItsShapeAndGoesFirst(t *testing.T) {
	first := stagetest.Request(stagetest.User("u"), "GET /api/v1/pods?limit=500").Load
	next := stagetest.Request(stagetest.User("u"), "GET /api/v1/pods?limit=500&continue=x").Load
	if first.Shape != next.Shape || first.Shape.PageSize != 512 || first.Rank != exchange.FirstLoad || next.Rank != exchange.Continuation {
		t.Errorf("first page %+v, next %+v", first, next)
	}
}

func TestTooManyKeysAreRefusedAndNotKept(t *testing.T) {
	for labels, wantKept := range map[int]int{255: 256, 256: 0} {
		var selector strings.Builder
		for i := range labels {
			fmt.Fprintf(&selector, "!k%d,", i)
		}
		req := stagetest.Request(exchange.Nobody, "GET /api/v1/pods?fieldSelector=spec.nodeName=n&labelSelector="+selector.String()+"!k0")
		kept := len(req.FieldKeys) + len(req.NegatedLabelKeys)
		if kept != wantKept || req.TooManyKeys != (wantKept == 0) {
			t.Errorf("of %d labels and a field, %d are kept, and too many is %t", labels, kept, req.TooManyKeys)
		}
	}
}
