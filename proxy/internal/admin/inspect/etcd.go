package inspect

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"seawall.dev/seawall/policy/service"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/stage/storage"
)

func growthMessage(g storage.Growth) *policyv1.EtcdGrowth {
	message := &policyv1.EtcdGrowth{
		Workload: g.Workload, Resource: g.Resource, BytesPerSecond: g.BytesPerSecond, Size: uint64(g.Size), Quota: uint64(g.Quota), Refused: g.Refused,
	}
	if g.Left > 0 {
		message.Left = durationpb.New(g.Left)
	}
	return message
}

// GrowthPublisher returns what publishes news of a workload that grows etcd.
func GrowthPublisher(events *service.Events) func(storage.Growth) {
	return func(g storage.Growth) {
		events.Publish(&policyv1.WatchEventsResponse{Event: &policyv1.WatchEventsResponse_EtcdGrowth{EtcdGrowth: growthMessage(g)}})
	}
}
