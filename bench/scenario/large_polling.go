package scenario

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"seawall.dev/seawall/bench/report"
)

const (
	// Kubernetes' own objectives for the p99 of a call.
	objectObjective, listObjective = time.Second, 30 * time.Second
	mostPollingCPU                 = 1.5
	// connectionBytes is what the growth part measures for one.
	connectionBytes = 37 << 10
)

// pollingVariant has every other agent ask for protobuf, so that both copies open.
var pollingVariant = variant{name: "both encodings", list: gzipVariant.list, bothEncodings: true}

// polling has every agent list all pods again and again, through a cold seawall.
func (m *mirrorLab) polling(ctx context.Context, memoryLimit int64) ([]report.Section, error) {
	inProtobuf, protobufErr := m.lab.encodedSize(ctx, true)
	inJSON, jsonErr := m.lab.encodedSize(ctx, false)
	if err := errors.Join(protobufErr, jsonErr); err != nil {
		return nil, err
	}
	return onRoute(ctx, m.lab, mirrorPlan, func(via *route) ([]report.Section, error) {
		s, err := m.storm(ctx, via, pollingVariant)
		if err != nil {
			return nil, err
		}
		peak, peakErr := via.seawalls[0].PeakMemory()
		metrics, err := via.seawalls[0].Metrics(ctx)
		if err := errors.Join(err, peakErr); err != nil {
			return nil, err
		}
		var objects, lists time.Duration
		for _, probe := range s.disturbed {
			if strings.HasSuffix(probe.name, "LISTs") {
				lists = max(lists, probe.P99)
			} else {
				objects = max(objects, probe.P99)
			}
		}
		allowed := 2*(inProtobuf+inJSON) + int64(metrics.Sum("seawall_connections_open", nil))*connectionBytes
		return []report.Section{{
			Title: "Every node polls all pods",
			Method: fmt.Sprintf("%s agents each list all pods every %g s, for %g s, through a cold seawall. %s %s Half of the agents ask for JSON and half for protobuf. "+
				"They accept gzip and retry as client-go does, but decode no objects, and give a LIST up when their next is due. "+
				"The apiserver's CPU in the second half of the storm is compared with that in the %g s before it. "+
				"There is no direct run, since one such LIST takes the apiserver seconds.",
				report.Count(m.Nodes), m.Interval.Seconds(), m.StormFor.Seconds(), m.describeCluster(), m.lab.describeLeases(), m.Baseline.Seconds()),
			Table: report.TableOf(
				report.Alone("Copies of pods that are open", report.Plain, metrics.Sum("seawall_mirror_copy_state", openPods), report.AtLeast(2)),
				report.Alone("LISTs served, of "+report.Count(s.lists.Sent), report.Plain, s.lists.Served(), report.NoTarget),
				report.Alone("LISTs served from memory", report.Plain, s.downloads.mirrored.Load(), report.NoTarget),
				report.Alone("Sent from memory", report.Mebibytes, metrics.Sum("seawall_mirror_sent_bytes_total", nil), report.NoTarget),
				report.Alone("Other requests failed, of "+report.Count(total(s.quiet).Sent+total(s.disturbed).Sent), report.Plain, probesFailed.of(s.trial), report.NoneEver),
				report.Alone("Others' p99 for one object, at worst", report.Milliseconds, objects, report.AtMost(objectObjective)),
				report.Alone("Others' p99 for a LIST, at worst", report.Milliseconds, lists, report.AtMost(listObjective)),
				report.Against("The apiserver's cores", report.Plain, report.Once(s.lateCores), report.Once(s.quietCores), "before", report.Costs(mostPollingCPU)),
				report.Alone("Reviews that reached the apiserver", report.Plain, s.reviews, report.NoTarget),
				report.Alone("Seawall's cores", report.Plain, s.cores(s.seawallCPU), report.NoTarget),
				report.Alone("The load generator's cores", report.Plain, s.cores(s.generatorCPU), report.NoTarget),
				report.Against("Seawall's peak memory", report.Mebibytes, report.Once(peak), report.Once(memoryLimit), "its limit", report.Costs(1)),
				report.Against("Seawall's peak memory", report.Mebibytes, report.Once(peak), report.Once(allowed), "twice the encoded pods, and its connections", report.Costs(1)),
			),
		}}, nil
	})
}
