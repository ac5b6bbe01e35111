package service

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestOnlyTheOwnerAndRootAreAdministrators(t *testing.T) {
	for uid, want := range map[int]bool{0: true, os.Geteuid(): true, os.Geteuid() + 1: false} {
		if _, err := (localAccount{uid: uid}).administrator(); (err == nil) != want {
			t.Errorf("uid %d: %v", uid, err)
		}
	}
}

func TestAPathTooLongForASocketIsNamed(t *testing.T) {
	if _, err := ListenSocket("/" + strings.Repeat("d", 120)); err == nil || !strings.Contains(err.Error(), "shorter directory") {
		t.Errorf("got %v", err)
	}
}

func TestCallsThroughTheSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	s, err := store.Open(store.Config{Dir: "."})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	listener, err := ListenSocket(".")
	if err != nil {
		t.Fatal(err)
	}
	server := New(Config{Store: s, Events: new(Events), Log: slog.New(slog.DiscardHandler), RateLimits: ratelimitv3.UnimplementedRateLimitServiceServer{}, Previewer: slowPreviewer(nil)}).SocketServer()
	go server.Serve(listener) //nolint:errcheck // a failure shows in the call
	defer server.Stop()
	conn, err := grpc.NewClient("unix:"+SocketName, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	const document = "{apiVersion: seawall.dev/v1alpha1, kind: Policy, rules: [{name: r, match: {}, deny: {}}]}"
	api := policyv1.NewPolicyServiceClient(conn)
	applied, err := api.ApplyPolicy(t.Context(), &policyv1.ApplyPolicyRequest{Document: document})
	if who := applied.GetRevision().GetChange().GetWho(); !strings.HasSuffix(who, " (admin socket)") {
		t.Errorf("applied by %q, %v", who, err)
	}
	empty, err := api.GetPolicy(t.Context(), &policyv1.GetPolicyRequest{Revision: new(uint64(0))})
	if text := empty.GetRevision().GetDocument(); !strings.Contains(text, "rules: []") {
		t.Errorf("revision 0 is %q, %v", text, err)
	}
}
