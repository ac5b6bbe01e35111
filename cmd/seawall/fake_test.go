package main

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type answerFunc func(context.Context, proto.Message) (proto.Message, error)

// A fakeSeawall records requests, and answers them as a test tells it to.
type fakeSeawall struct {
	policyv1.UnimplementedPolicyServiceServer
	answer answerFunc
	stream func(policyv1.PolicyService_WatchEventsServer) error

	mu       sync.Mutex
	requests []proto.Message
}

func (f *fakeSeawall) WatchEvents(_ *policyv1.WatchEventsRequest, stream policyv1.PolicyService_WatchEventsServer) error {
	return f.stream(stream)
}

func (f *fakeSeawall) serve(t *testing.T, listener net.Listener, options ...grpc.ServerOption) {
	server := grpc.NewServer(append(options, grpc.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
			f.mu.Lock()
			f.requests = append(f.requests, request.(proto.Message))
			f.mu.Unlock()
			return f.answer(ctx, request.(proto.Message))
		}))...)
	policyv1.RegisterPolicyServiceServer(server, f)
	go server.Serve(listener) //nolint:errcheck // a failure shows in the test's calls
	t.Cleanup(server.Stop)
}

// onSocket serves in a new working directory, where commands then find it.
func (f *fakeSeawall) onSocket(t *testing.T) *fakeSeawall {
	t.Chdir(t.TempDir())
	t.Setenv("SEAWALL_SERVER", "unix://admin.sock")
	f.serve(t, listen(t, "unix", "admin.sock"))
	return f
}

func answering(response proto.Message) *fakeSeawall {
	return &fakeSeawall{answer: func(context.Context, proto.Message) (proto.Message, error) { return response, nil }}
}

func (f *fakeSeawall) received() []proto.Message {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

// wantRequests takes each request in protobuf's text format.
func (f *fakeSeawall) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	got := f.received()
	if len(got) != len(want) {
		t.Fatalf("requests = %v, want %q", got, want)
	}
	for i, request := range got {
		if !proto.Equal(request, parse(t, request.ProtoReflect().New().Interface(), want[i])) {
			t.Errorf("request %d = %v, want %s", i, request, want[i])
		}
	}
}

func parse(t *testing.T, message proto.Message, content string) proto.Message {
	t.Helper()
	if err := prototext.Unmarshal([]byte(content), message); err != nil {
		t.Fatal(err)
	}
	return message
}

func listen(t *testing.T, network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

type outcome struct {
	code           int
	stdout, stderr string
}

// seawall splits args at each space, so a trailing one is an empty argument.
func seawall(t *testing.T, args, input string) outcome {
	var stdout, stderr bytes.Buffer
	root := newRootCommand()
	root.SetArgs(strings.Split(args, " "))
	root.SetIn(strings.NewReader(input))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	code := execute(t.Context(), root)
	return outcome{code, stdout.String(), stderr.String()}
}

// want looks for phrases in both outputs, however they are spaced.
func (o outcome) want(t *testing.T, code int, phrases ...string) {
	t.Helper()
	all := strings.Join(strings.Fields(o.stdout+o.stderr), " ")
	if o.code != code || strings.Contains(all, "rpc error") {
		t.Errorf("exit code %d with %q, want %d and plain words", o.code, all, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			t.Errorf("%q lacks %q", all, phrase)
		}
	}
}
