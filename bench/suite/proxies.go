package suite

import (
	"context"
	"fmt"
	"slices"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/standin"
)

func (r *run) proxies(ctx context.Context, l *lab) ([]report.Section, error) {
	all, err := l.startAll(ctx, l.standIn.Endpoint, l.pods)
	if err != nil {
		return nil, err
	}
	small := get(standin.ObjectPath, standin.ObjectBytes)
	cpuOf := func(send drive) ([len(names)]report.Samples, error) {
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
	return []report.Section{{
		Title: "Beside other proxies",
		Method: fmt.Sprintf("%d pods, each with its token and connection, read from the stand-in for %s. "+
			"The small GET has %d requests in flight. The 5 MB LIST has one, which seawall fetches over HTTP/1.1, as it does every heavy LIST. "+
			"For latency, one small GET is sent at a time, after a pause of 1 ms, and the median without a proxy, %s, is taken off.",
			podCount, r.turns(), inFlight, latency[noProxy].Format(report.Microseconds)),
		Table: report.TableOf(slices.Concat(
			againstPeers("CPU for a 1 KB GET", report.Microseconds, smallCPU, report.Costs(1.8), report.Costs(0.7)),
			againstPeers("CPU for a 5 MB response", report.Milliseconds, largeCPU, report.Costs(1), report.NoTarget),
			againstPeers("Added median latency", report.Microseconds, latency, report.Costs(1.5), report.NoTarget),
		)...),
	}, events}, nil
}

func takeDirectOff(latency [len(names)]report.Samples) {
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
