package e2e

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

const adminName, adminGroup = "on-call", "seawall:admins"

// A networkAPI is a seawall with --grpc-listen, and an admin CA of its own.
type networkAPI struct {
	*controlplane.Seawall
	address string
	adminCA *pki.CA
}

func startNetworkAPI(t *testing.T, flags ...string) networkAPI {
	t.Helper()
	address, err := controlplane.FreeAddress()
	check(t, err)
	ca := newCA(t)
	flags = append(flags, "--grpc-listen="+address, "--admin-ca-file="+tempFile(t, ca.CertPEM))
	return networkAPI{Seawall: startSeawall(t, shared, flags...), address: address, adminCA: ca}
}

func (a networkAPI) newAdmin(t *testing.T) controlplane.Identity {
	t.Helper()
	return issue(t, a.adminCA, pki.Subject{User: adminName, Groups: []string{adminGroup}})
}

func (a networkAPI) cli(t *testing.T, id controlplane.Identity) cli {
	t.Helper()
	env := []string{"SEAWALL_SERVER=" + a.address, "SEAWALL_CERTIFICATE_AUTHORITY=" + tempFile(t, a.CAPEM)}
	if id.Cert != nil {
		env = append(env, "SEAWALL_CLIENT_CERTIFICATE="+tempFile(t, id.Cert.CertPEM), "SEAWALL_CLIENT_KEY="+tempFile(t, id.Cert.KeyPEM))
	}
	if id.Token != "" {
		env = append(env, "SEAWALL_TOKEN_FILE="+tempFile(t, []byte(id.Token+"\n")))
	}
	return newCLI(a.Seawall, env...)
}

func (a networkAPI) dial(t *testing.T, id controlplane.Identity) *grpc.ClientConn {
	t.Helper()
	options := []grpc.DialOption{grpc.WithTransportCredentials(credentials.NewTLS(tlsConfig(a.Endpoint, id))), grpc.WithNoProxy()}
	if id.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearerCredential(id.Token)))
	}
	conn, err := grpc.NewClient(a.address, options...)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

type bearerCredential string

func (b bearerCredential) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearerCredential) RequireTransportSecurity() bool { return true }
