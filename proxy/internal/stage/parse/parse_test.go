package parse

import (
	"net/http/httptest"
	"strings"
	"testing"

	"seawall.dev/seawall/proxy/internal/exchange"
)

func TestKinds(t *testing.T) {
	for want, lines := range map[exchange.Kind][]string{
		exchange.Read: {"GET /api/v1/namespaces/a/pods/b", "GET /api/v1/namespaces/a/pods/b?watch=1", "GET /version", "HEAD /apis", "GET /healthzed"},
		exchange.List: {"GET /api/v1/pods", "GET /api/v1/pods/", "GET /api/v1%2Fpods", "GET /api/v1/pods?watch=0", "GET /api/v1/pods?watch=FALSE&watch=1"},
		exchange.Watch: {
			"GET /api/v1/pods?watch=", "GET /api/v1/pods?watch=no", "GET /api/v1/watch/pods", "GET /api/v1/pods?watch=1&watch=0",
			"POST /apis/example.com/v1/watch/widgets", "DELETE /apis/example.com/v1/watch/widgets",
		},
		exchange.Write: {
			"POST /api/v1/namespaces", "DELETE /api/v1/pods", "POST /readyz", "WATCH /version", "OPTIONS /api/v1/pods",
			"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "POST /apis/example.com/v1/tokenreviews",
		},
		exchange.Stream: {
			"POST /api/v1/namespaces/a/pods/b/exec", "GET /api/v1/namespaces/a/pods/b/log?follow=true", "GET /api/v1/nodes/n/proxy/metrics",
		},
		exchange.Review: {"POST /apis/authentication.k8s.io/v1/tokenreviews", "POST /apis/authorization.k8s.io/v1/subjectaccessreviews"},
		exchange.Probe:  {"GET /readyz", "GET /livez/ping", "GET /healthz?verbose"},
	} {
		for _, line := range lines {
			method, target, _ := strings.Cut(line, " ")
			if got := Request(httptest.NewRequest(method, target, nil)).Kind; got != want {
				t.Errorf("%s is a %v, want a %v", line, got, want)
			}
		}
	}
}

func TestOpaqueTargetIsRefused(t *testing.T) {
	req := Request(httptest.NewRequest("GET", "a:https://host/api/v1/pods", nil))
	Guard(nil)(httptest.NewRecorder(), req)
	if req.Status != 400 {
		t.Errorf("got %d, want 400", req.Status)
	}
}

func TestAPathsSegmentsAreNotKept(t *testing.T) {
	info := Request(httptest.NewRequest("POST", "/api/v1/pods/p"+strings.Repeat("/", 1000)+"x", nil)).Info
	if info.Name != "p" || cap(info.Parts) > 0 {
		t.Errorf("the name is %q, and %d segments are kept", info.Name, cap(info.Parts))
	}
}
