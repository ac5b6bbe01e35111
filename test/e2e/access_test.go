package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"
	"k8s.io/apimachinery/pkg/runtime"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

var policyService = policyv1.File_seawall_policy_v1_service_proto.Services().ByName("PolicyService")

// callEveryMethod sends each an empty request. It goes by the descriptor, so a
// new method cannot be missed.
func callEveryMethod(t *testing.T, conn *grpc.ClientConn) map[protoreflect.Name]codes.Code {
	t.Helper()
	got := map[protoreflect.Name]codes.Code{}
	for i := range policyService.Methods().Len() {
		method := policyService.Methods().Get(i)
		got[method.Name()] = status.Code(callEmpty(t, conn, method))
	}
	return got
}

func callEmpty(t *testing.T, conn *grpc.ClientConn, method protoreflect.MethodDescriptor) error {
	ctx, path := patientContext(t), fmt.Sprintf("/%s/%s", policyService.FullName(), method.Name())
	if !method.IsStreamingServer() {
		return conn.Invoke(ctx, path, new(emptypb.Empty), new(emptypb.Empty))
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, path)
	if err != nil {
		return err
	}
	// EOF means that the answer is already there.
	if err := stream.SendMsg(new(emptypb.Empty)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if subscribed, _ := stream.Header(); subscribed != nil {
		return nil
	}
	return stream.RecvMsg(new(emptypb.Empty))
}

func TestEveryMethodIsOnlyForAdministrators(t *testing.T) {
	t.Parallel()
	api := startNetworkAPI(t)
	admins := []string{adminGroup}
	outsider := issue(t, api.adminCA, pki.Subject{User: "outsider", Groups: []string{"system:masters"}})
	token := newAccount(t, shared).newPodToken(t)
	// An empty Explain that is let in fails only for its lack of a path.
	const explains = codes.InvalidArgument
	for name, tt := range map[string]struct {
		id            controlplane.Identity
		want, explain codes.Code
	}{
		"no credential":           {anonymous, codes.Unauthenticated, codes.Unauthenticated},
		"an unknown CA":           {issue(t, newCA(t), pki.Subject{User: "stranger", Groups: admins}), codes.Unauthenticated, codes.Unauthenticated},
		"the cluster's CA":        {newUser(t, shared, "root", adminGroup, "system:masters"), codes.Unauthenticated, codes.Unauthenticated},
		"an expired certificate":  {issue(t, api.adminCA, pki.Subject{User: "former", Groups: admins, NotAfter: time.Now().Add(-time.Minute)}), codes.Unauthenticated, codes.Unauthenticated},
		"another group":           {outsider, codes.PermissionDenied, codes.PermissionDenied},
		"a bad token":             {controlplane.Identity{Token: "not-a-token"}, codes.Unauthenticated, codes.Unauthenticated},
		"a workload's token":      {token, codes.Unauthenticated, explains},
		"another group and token": {withToken(outsider, token.Token), codes.PermissionDenied, explains},
	} {
		for method, got := range callEveryMethod(t, api.dial(t, tt.id)) {
			want := tt.want
			if method == "Explain" {
				want = tt.explain
			}
			if got != want {
				t.Errorf("%s with %s: %v, want %v", method, name, got, want)
			}
		}
	}
	if got := newCLI(api.Seawall).changes(t); len(got) != 0 {
		t.Errorf("refused callers changed %v", got)
	}

	for method, got := range callEveryMethod(t, api.dial(t, api.newAdmin(t))) {
		if !slices.Contains([]codes.Code{codes.OK, codes.InvalidArgument, codes.NotFound}, got) {
			t.Errorf("%s as an administrator: %v", method, got)
		}
	}
	socket, err := os.Stat(api.Files.AdminSocket)
	check(t, err)
	if socket.Mode() != fs.ModeSocket|0o600 {
		t.Errorf("the admin socket has mode %v, want only its owner to have access", socket.Mode())
	}
}

func TestAViewerSeesEverythingAndChangesNothing(t *testing.T) {
	t.Parallel()
	api := startNetworkAPI(t)
	viewer := issue(t, api.adminCA, pki.Subject{User: "dashboard", Groups: []string{"seawall:viewers"}})
	reads := []protoreflect.Name{"GetPolicy", "PreviewPolicy", "ListRevisions", "ListBlocks", "GetLockdown", "Top", "GetHistory", "Explain", "ListChanges", "WatchEvents"}
	for method, got := range callEveryMethod(t, api.dial(t, viewer)) {
		if allowed := got == codes.OK || got == codes.InvalidArgument; allowed != slices.Contains(reads, method) || !allowed && got != codes.PermissionDenied {
			t.Errorf("%s as a viewer: %v", method, got)
		}
	}
	dashboard := api.cli(t, viewer)
	dashboard.expectFailure(t, "lockdown --reason by-mistake", "may only view")
	for _, args := range []string{"top --once", "report", "block list", "lockdown status", "policy get", "policy history"} {
		dashboard.run(t, args)
	}
	if got := dashboard.changes(t); len(got) != 0 {
		t.Errorf("a viewer changed %v", got)
	}

	events, err := policyv1.NewPolicyServiceClient(api.dial(t, viewer)).WatchEvents(patientContext(t), new(policyv1.WatchEventsRequest))
	check(t, err)
	_, err = events.Header()
	check(t, err)
	newCLI(api.Seawall).run(t, "mode observe")
	_, err = events.Recv()
	check(t, err)

	conn, watch := api.dial(t, viewer), policyService.Methods().ByName("WatchEvents")
	for open := 1; status.Code(callEmpty(t, conn, watch)) != codes.ResourceExhausted; open++ {
		if open > 8 {
			t.Fatal("a viewer's calls have no bound")
		}
	}

	stranger := issue(t, newCA(t), pki.Subject{User: "dashboard", Groups: []string{"seawall:viewers"}})
	api.cli(t, stranger).expectFailure(t, "top --once", "does not accept")
}

func TestWorkloadExplainsOnlyItself(t *testing.T) {
	t.Parallel()
	workload := newAccount(t, shared)
	grant(t, shared, workload.user, listConfigMaps)
	api := startNetworkAPI(t)
	operator, itself := api.cli(t, api.newAdmin(t)), api.cli(t, workload.newPodToken(t))
	operator.apply(t, fmt.Sprintf("rules: [{name: no-pod-lists, match: {serviceAccounts: [%s], resources: [pods]}, deny: {}}]", workload.target()))

	for _, tt := range []struct {
		by        cli
		args      string
		verdict   policyv1.Verdict
		showsCost bool
	}{
		{itself, "/api/v1/configmaps", policyv1.Verdict_VERDICT_ADMITTED, true},
		{itself, "/api/v1/secrets", policyv1.Verdict_VERDICT_ADMITTED, false},
		{itself, "/api/v1/pods", policyv1.Verdict_VERDICT_DENIED, false},
		{operator, "/api/v1/secrets --serviceaccount " + workload.target(), policyv1.Verdict_VERDICT_ADMITTED, true},
	} {
		got := query(t, tt.by, "explain "+tt.args, new(policyv1.ExplainResponse))
		if got.GetUser() != workload.user || got.GetVerdict() != tt.verdict || (got.GetCost() != nil) != tt.showsCost || got.GetHeavy() && !tt.showsCost {
			t.Errorf("explain %s gave %v; want %v for %s, and a cost: %t", tt.args, got, tt.verdict, workload.user, tt.showsCost)
		}
	}

	client := policyv1.NewPolicyServiceClient(api.dial(t, workload.newPodToken(t)))
	for _, other := range []*policyv1.ExplainRequest{{Path: "/api", User: "admin"}, {Path: "/api", Groups: []string{"system:masters"}}} {
		if _, err := client.Explain(patientContext(t), other); status.Code(err) != codes.PermissionDenied {
			t.Errorf("explaining %v: %v, want PermissionDenied", other, err)
		}
	}
}

func TestHealthAndReflectionNeedACredential(t *testing.T) {
	t.Parallel()
	api, service := startNetworkAPI(t), string(policyService.FullName())
	for name, tt := range map[string]struct {
		id   controlplane.Identity
		want codes.Code
	}{
		"an administrator": {api.newAdmin(t), codes.OK},
		"a workload":       {newAccount(t, shared).newToken(t), codes.OK},
		"a bad token":      {controlplane.Identity{Token: "not-a-token"}, codes.Unauthenticated},
		"no credential":    {anonymous, codes.Unauthenticated},
	} {
		conn := api.dial(t, tt.id)
		health, err := healthv1.NewHealthClient(conn).Check(patientContext(t), &healthv1.HealthCheckRequest{Service: service})
		if status.Code(err) != tt.want || err == nil && health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
			t.Errorf("health with %s: %v, %v; want %v", name, health, err, tt.want)
		}
		stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(patientContext(t))
		check(t, err)
		// Recv has the cause of any failure.
		_ = stream.Send(&reflectionv1.ServerReflectionRequest{
			MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
		})
		described, err := stream.Recv()
		if status.Code(err) != tt.want || err == nil && len(described.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
			t.Errorf("reflection with %s: %v, %v; want %v", name, described.GetErrorResponse(), err, tt.want)
		}
	}
}

func TestNoTokenIsLoggedOrStored(t *testing.T) {
	t.Parallel()
	api, workload := startNetworkAPI(t, "--log-level=debug"), newAccount(t, shared)
	good, bad := workload.newPodToken(t), controlplane.Identity{Token: "a-mistyped-secret"}
	c, kubelet := connect(t, api.Endpoint, good), connect(t, api.Endpoint, newKubelet(t, shared, unique("node")))
	review := tokenReview(runtime.ContentTypeJSON, good.Token)
	c.expect(t, http.StatusOK, discovery)
	kubelet.expect(t, http.StatusCreated, review)
	api.cli(t, good).run(t, "explain /api/v1/pods")
	api.cli(t, bad).expectFailure(t, "explain /api/v1/pods", "does not accept")
	callEveryMethod(t, api.dial(t, withToken(api.newAdmin(t), good.Token)))
	newCLI(api.Seawall).run(t, "block serviceaccount "+workload.target()+" --reason leaked")
	c.expect(t, http.StatusTooManyRequests, discovery)
	kubelet.expect(t, http.StatusTooManyRequests, review)
	check(t, api.Stop())

	files, err := filepath.Glob(filepath.Join(api.Files.DataDir, "*"))
	if check(t, err); !slices.Contains(files, stateFile(api.Seawall)) {
		t.Fatalf("the data directory has %v, but no store", files)
	}
	history := filepath.Join(api.Files.DataDir, "history")
	minutes, err := filepath.Glob(filepath.Join(history, "*"))
	if check(t, err); len(minutes) == 0 {
		t.Fatal("there is no history")
	}
	files = slices.DeleteFunc(files, func(file string) bool { return file == history })
	for _, file := range slices.Concat(files, minutes, []string{api.LogFile()}) {
		content, err := os.ReadFile(file)
		if check(t, err); slices.Contains(minutes, file) {
			content = gunzip(t, content)
		}
		for _, secret := range append(strings.Split(good.Token, ".")[1:], bad.Token) {
			if bytes.Contains(content, []byte(secret)) {
				t.Errorf("%s holds part of a token", file)
			}
		}
	}
}

func gunzip(t *testing.T, packed []byte) []byte {
	t.Helper()
	members, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	content, err := io.ReadAll(members)
	check(t, err)
	return content
}
