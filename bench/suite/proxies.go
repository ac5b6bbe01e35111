package suite

import (
	"context"
	"fmt"
	"slices"

	"seawall.dev/seawall/bench/standin"
)

func (r *run) proxies(ctx context.Context, l *lab) ([]section, error) {
	all, err := l.startAll(ctx, l.standIn.Endpoint, l.pods)
	if err != nil {
		return nil, err
	}
	small := get(standin.ObjectPath, standin.ObjectBytes)
	cpuOf := func(send drive) ([len(names)]samples, error) {
		return r.inShortTurns(everyProxy, func(which int) (float64, error) {
			spent, err := cpuPerRequest(func() (int, error) { return send(ctx, all[which].clients, r.Turn) }, all[which].Meter)
			return sum(spent), err
		})
	}
	smallCPU, err := cpuOf(backToBack(inFlight, small))
	if err != nil {
		return nil, err
	}
	largeCPU, err := cpuOf(backToBack(1, get(standin.CollectionPath, standin.CollectionBytes)))
	if err != nil {
		return nil, err
	}
	latency, err := r.inShortTurns(append(everyProxy, noProxy), func(which int) (float64, error) {
		return all[which].medianLatency(ctx, r.Turn, small)
	})
	if err != nil {
		return nil, err
	}
	takeDirectOff(latency)
	events, err := r.events(ctx, l, all)
	if err != nil {
		return nil, err
	}
	return []section{{
		title: "Beside other proxies",
		method: fmt.Sprintf("%d pods, each with its token and connection, read from the stand-in for %s. "+
			"The small GET has %d requests in flight. The 5 MB LIST has one, which seawall fetches over HTTP/1.1, as it does every heavy LIST. "+
			"For latency, one small GET is sent at a time, after a pause of 1 ms, and the median without a proxy, %s, is taken off.",
			podCount, r.turns(), inFlight, latency[noProxy].format(microseconds)),
		rows: rowsOf(slices.Concat(
			againstPeers("CPU for a 1 KB GET", microseconds, smallCPU, costs(1.8), costs(0.7)),
			againstPeers("CPU for a 5 MB response", milliseconds, largeCPU, costs(1), target{}),
			againstPeers("Added median latency", microseconds, latency, costs(1.5), target{}),
		)),
	}, events}, nil
}

func takeDirectOff(latency [len(names)]samples) {
	for _, which := range everyProxy {
		for i, direct := range latency[noProxy] {
			latency[which][i] -= direct
		}
	}
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}
