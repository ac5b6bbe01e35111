package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestEvents(t *testing.T) {
	storm := parse(t, new(policyv1.WatchEventsResponse), `storm_started {workload: "system:serviceaccount:a:b" clients: 9}`)
	change := parse(t, new(policyv1.WatchEventsResponse), `change {who: "root" action: "flush" reason: "two\nlines"}`)
	(&fakeSeawall{stream: func(stream policyv1.PolicyService_WatchEventsServer) error {
		if err := errors.Join(stream.SendMsg(storm), stream.SendMsg(change)); err != nil {
			return err
		}
		return status.Error(codes.ResourceExhausted, "you fell behind")
	}}).onSocket(t)
	for args, phrase := range map[string]string{"events": "storm-started a/b 9 clients", "events -o json": `{"stormStarted":{`} {
		got := seawall(t, args, "")
		got.want(t, 1, phrase, `two\nlines`, "you fell behind")
		if lines := strings.Count(got.stdout, "\n"); lines != 2 {
			t.Errorf("%s printed %d lines, want 2", args, lines)
		}
	}
	seawall(t, "events -o yaml", "").want(t, 1, "--- stormStarted:", "--- change:")
}

func TestInterruptedEventsSucceed(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	(&fakeSeawall{stream: func(stream policyv1.PolicyService_WatchEventsServer) error {
		interrupt()
		<-stream.Context().Done()
		return nil
	}}).onSocket(t)
	root := newRootCommand()
	root.SetArgs([]string{"events"})
	root.SetOut(io.Discard)
	if code := execute(ctx, root); code != 0 {
		t.Errorf("exit code %d, want 0", code)
	}
}
