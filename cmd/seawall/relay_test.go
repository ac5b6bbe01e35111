package main

import (
	"context"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const twoServers = " --server unix://admin.sock,unix://other.sock"

func TestABlockReachesEveryServer(t *testing.T) {
	answering(new(policyv1.AddBlockResponse)).onSocket(t)
	other := answering(new(policyv1.AddBlockResponse))
	other.serve(t, listen(t, "unix", "other.sock"))
	seawall(t, "block sa telemetry/agent --reason storm"+twoServers, "").want(t, 0, "admin.sock: done", "other.sock: done")
	other.wantRequests(t, agentBlock)
}

func TestAnUnblockThatTheFirstServerLacks(t *testing.T) {
	for name, tt := range map[string]struct {
		shared  bool
		relayed []string
	}{
		"is relayed without etcd":  {false, []string{agentTarget}},
		"is not relayed with etcd": {true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			(&fakeSeawall{answer: func(_ context.Context, request proto.Message) (proto.Message, error) {
				if _, ok := request.(*policyv1.TopRequest); ok {
					return &policyv1.TopResponse{Fleet: &policyv1.Fleet{Shared: tt.shared}}, nil
				}
				return nil, status.Error(codes.NotFound, "there is no block")
			}}).onSocket(t)
			other := answering(new(policyv1.RemoveBlockResponse))
			other.serve(t, listen(t, "unix", "other.sock"))
			seawall(t, "unblock sa telemetry/agent"+twoServers, "").want(t, 1, "there is no block")
			other.wantRequests(t, tt.relayed...)
		})
	}
}
