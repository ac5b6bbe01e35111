package main

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	certutil "k8s.io/client-go/util/cert"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestSocketFailures(t *testing.T) {
	(&fakeSeawall{answer: func(context.Context, proto.Message) (proto.Message, error) {
		return nil, status.Error(codes.NotFound, "\x1b[2J is not blocked")
	}}).onSocket(t)
	seawall(t, "unblock user u", "").want(t, 1, `seawall: \x1b[2J is not blocked`)

	stale := listen(t, "unix", "stale.sock").(*net.UnixListener)
	stale.SetUnlinkOnClose(false)
	stale.Close()
	seawall(t, "top --server unix://stale.sock", "").want(t, 1, "nothing is listening on stale.sock")
	seawall(t, "events --server unix://lost.sock", "").want(t, 1, "no socket at lost.sock", "--data-dir")
	seawall(t, "top --server unix://"+strings.Repeat("x", 200), "").want(t, 1, "too long")

	listen(t, "unix", "frozen.sock")
	const frozen = " --server unix://frozen.sock --timeout 20ms"
	seawall(t, "events"+frozen, "").want(t, 1, "no answer", "--timeout")
	seawall(t, "cache flush"+frozen, "").want(t, 1, "no answer", "may have been made")
	if got := seawall(t, "lockdown --dry-run"+frozen, ""); strings.Contains(got.stderr, "may have been made") {
		t.Errorf("a dry run reports %q", got.stderr)
	}

	if os.Getuid() != 0 {
		if err := os.Chmod("admin.sock", 0); err != nil {
			t.Fatal(err)
		}
		seawall(t, "top", "").want(t, 1, "permission denied on admin.sock", "user who runs seawall")
	}
}

func TestTLS(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string][]byte{"token": []byte("s3cret\r\n"), "two-tokens": []byte("s3cret s3cret")}
	for _, name := range []string{"server", "admin"} {
		var err error
		if files[name+".crt"], files[name+".key"], err = certutil.GenerateSelfSignedCertKey(name, nil, nil); err != nil {
			t.Fatal(err)
		}
	}
	for name, content := range files {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	pair, err := tls.LoadX509KeyPair("server.crt", "server.key")
	if err != nil {
		t.Fatal(err)
	}
	listener := listen(t, "tcp", "127.0.0.1:0")
	(&fakeSeawall{answer: func(ctx context.Context, _ proto.Message) (proto.Message, error) {
		caller, _ := peer.FromContext(ctx)
		if len(caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates) > 0 {
			return &policyv1.ExplainResponse{User: "by-certificate"}, nil
		}
		if strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), "") == "Bearer s3cret" {
			return &policyv1.ExplainResponse{User: "by-token"}, nil
		}
		return nil, status.Error(codes.PermissionDenied, "you are not an administrator")
	}}).serve(t, listener, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert})))
	t.Setenv("SEAWALL_SERVER", listener.Addr().String())
	t.Setenv("SEAWALL_CERTIFICATE_AUTHORITY", "server.crt")
	t.Setenv("SEAWALL_TLS_SERVER_NAME", "server")

	for _, tt := range []struct {
		flags  string
		code   int
		phrase string
	}{
		{"--client-certificate admin.crt --client-key admin.key", 0, "by-certificate"},
		{"--token-file token", 0, "by-token"},
		{"", 1, "not an administrator An administrator needs a --client-certificate"},
		{"--token-file token --certificate-authority admin.crt", 1, "check --certificate-authority"},
		{"--token-file token --tls-server-name other", 1, "as --tls-server-name"},
		{"--token-file two-tokens", 1, "one bearer token"},
		{"--token-file s3cret", 1, "no such file"},
		{"--client-certificate admin.crt", 1, "together"},
		{"--client-certificate admin.crt --client-key server.key", 1, "does not match"},
		{"--server unix://lost.sock", 1, "no socket"},
	} {
		got := seawall(t, strings.TrimSpace("explain / "+tt.flags), "")
		got.want(t, tt.code, tt.phrase)
		if strings.Contains(got.stdout+got.stderr, "s3cret") {
			t.Errorf("%s printed the token: %v", tt.flags, got)
		}
	}
}
