package e2e

import (
	"net"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"seawall.dev/seawall/test/controlplane"
)

func TestHeaderSizeLimit(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, "--max-header-bytes=16384")
	padded := func(size int) request { return discovery.with("X-Padding", strings.Repeat("x", size)) }
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) {
			c := connectOver(t, p, s.Endpoint, shared.Admin)
			c.expect(t, http.StatusOK, padded(12<<10))
			got, err := c.try(t.Context(), padded(24<<10))
			// HTTP/2 tells the client the limit, and Go's then refuses by itself.
			if p == http2 && err != nil && strings.Contains(err.Error(), "header list larger than peer's advertised limit") {
				return
			}
			check(t, err)
			check(t, got.is(http.StatusRequestHeaderFieldsTooLarge))
		})
	}
}

func TestWatchLimitFallsOnOneClient(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, "--max-watches-per-client=2")
	workload := newAccount(t, shared)
	grant(t, shared, workload.user, authorizationv1.ResourceAttributes{Verb: "watch", Resource: "configmaps"})
	greedy, sibling := connect(t, s.Endpoint, workload.newPodToken(t)), connect(t, s.Endpoint, workload.newPodToken(t))
	path := configMapsPath(workload.namespace) + "?watch=true"
	kept := greedy.watch(t, path)
	spare, err := greedy.open(patientContext(t), get(path))
	check(t, err)

	check(t, greedy.do(t, get(path)).isToldToWait("already has 2 watches"))
	greedy.expect(t, http.StatusOK, discovery)
	sibling.watch(t, path)
	createConfigMap(t, shared, workload.namespace, "still-watching", "")
	kept.expectAdded(t, "still-watching")

	check(t, spare.Body.Close())
	greedy.waitFor(t, http.StatusOK, get(path+"&timeoutSeconds=1"))
}

func TestConnectionLimitKeepsRoomForBreakGlass(t *testing.T) {
	t.Parallel()
	// A crowded seawall would otherwise send some of these connections away.
	s := startSeawall(t, shared, "--max-connections=40", "--goaway-rate=0")
	var connected []*client
	for _, level := range []struct {
		newcomer func() controlplane.Identity
		upTo     int
	}{
		{func() controlplane.Identity {
			return newUser(t, shared, "system:serviceaccount:default:"+unique("account"))
		}, 32},
		{func() controlplane.Identity { return newUser(t, shared, unique("user")) }, 36},
		{func() controlplane.Identity { return newKubelet(t, shared, unique("node")) }, 39},
	} {
		for len(connected) < level.upTo {
			c := connect(t, s.Endpoint, level.newcomer())
			c.expect(t, http.StatusOK, discovery)
			connected = append(connected, c)
		}
		check(t, connect(t, s.Endpoint, level.newcomer()).do(t, discovery).isToldToWait("limit of 40 connections"))
	}
	// Connections that never say who they are take the last place in turn.
	const silent = 10
	for range silent {
		conn, err := net.Dial("tcp", s.Address())
		check(t, err)
		t.Cleanup(func() { conn.Close() })
	}
	wantAbove(t, s, "seawall_connections_dropped_total", labels{"reason": "limit"}, silent-2)
	waitForMetric(t, s, "seawall_connections_open", nil, 40)

	connect(t, s.Endpoint, newUser(t, shared, "on-call", "seawall:break-glass")).expect(t, http.StatusOK, discovery)
	for i, c := range connected {
		if c.expect(t, http.StatusOK, discovery); c.dials.Load() != 1 {
			t.Errorf("client %d lost its connection", i)
		}
	}
}
