package main

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"seawall.dev/seawall/cmd/seawall/internal/screen"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestLiveTopOutlastsAFailure(t *testing.T) {
	var calls atomic.Uint64
	(&fakeSeawall{answer: func(context.Context, proto.Message) (proto.Message, error) {
		if call := calls.Add(1); call != 2 {
			return &policyv1.TopResponse{Revision: call}, nil
		}
		return nil, status.Error(codes.Unavailable, "restarting")
	}}).onSocket(t)
	r := new(remote)
	r.config.Timeout = time.Minute
	api, err := r.connect()
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	ticks, frames := make(chan time.Time), make(chan screen.Frame)
	close(ticks)
	go pollTop(t.Context(), api, new(policyv1.TopRequest), ticks, frames)

	for _, want := range []struct {
		phrase string
		stale  bool
	}{{"Waiting", false}, {"revision 1", false}, {"restarting", true}, {"revision 3", false}} {
		got := strings.Join((<-frames)(80, 24), "\n")
		if !strings.Contains(got, want.phrase) || strings.Contains(got, "STALE") != want.stale {
			t.Errorf("frame = %q, want %+v", got, want)
		}
	}
}
