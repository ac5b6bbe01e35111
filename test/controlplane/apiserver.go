package controlplane

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"

	"k8s.io/client-go/kubernetes"
)

// Audience is the issuer and default audience of service-account tokens.
const Audience = "https://kubernetes.default.svc"

// An APIServer is one kube-apiserver. It keeps its address across restarts.
type APIServer struct {
	Endpoint
	Meter
	// AuditLog is a file only with Options.Audit.
	AuditLog string

	process   *process
	adminHTTP *http.Client
	admin     kubernetes.Interface
}

func (cp *ControlPlane) newAPIServer(name, etcdURL string, opts Options) (*APIServer, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	authorization := "--authorization-mode=Node,RBAC"
	if opts.AuthorizationConfigFile != "" {
		authorization = "--authorization-config=" + opts.AuthorizationConfigFile
	}
	flags := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + host,
		"--advertise-address=" + host,
		"--secure-port=" + port,
		"--endpoint-reconciler-type=none", // the others reject a loopback address
		"--service-cluster-ip-range=10.96.0.0/16",
		"--shutdown-watch-termination-grace-period=1s", // or open watches hold up Stop for a minute
		"--tls-cert-file=" + cp.path(servingCertFile),
		"--tls-private-key-file=" + cp.path(servingKeyFile),

		authorization,
		"--enable-admission-plugins=NodeRestriction",

		"--client-ca-file=" + cp.path(clientCAFile),
		"--token-auth-file=" + cp.path(staticTokensFile),
		"--enable-bootstrap-token-auth=true",
		"--service-account-issuer=" + Audience,
		"--service-account-key-file=" + cp.path(signingKeyFile),
		"--service-account-signing-key-file=" + cp.path(signingKeyFile),

		"--requestheader-client-ca-file=" + cp.path(frontProxyCAFile),
		"--requestheader-allowed-names=" + FrontProxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-uid-headers=X-Remote-Uid",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + cp.path(proxyCertFile),
		"--proxy-client-key-file=" + cp.path(proxyKeyFile),

		"--kubelet-client-certificate=" + cp.path(kubeletCertFile),
		"--kubelet-client-key=" + cp.path(kubeletKeyFile),
		"--kubelet-preferred-address-types=InternalIP",
	}
	auditLog, auditPolicy := cp.path(name+"-audit.log"), cp.path("audit-policy.yaml")
	if opts.Audit {
		rule := cmp.Or(opts.AuditRule, "{level: Metadata}")
		if err := os.WriteFile(auditPolicy, []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: ["+rule+"]\n"), 0o600); err != nil {
			return nil, err
		}
		flags = append(flags, "--audit-policy-file="+auditPolicy, "--audit-log-path="+auditLog)
	}
	if opts.MutatingAdmissionPolicy && (cp.Tools.Minor == 34 || cp.Tools.Minor == 35) {
		flags = append(flags, "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	}
	flags = overrideFlags(append(flags, cp.Tools.laterDefaults()...), opts.APIServerFlags)
	if !cp.Tools.CertificatesHaveUIDs() {
		flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--requestheader-uid-headers=") })
	}
	s := &APIServer{
		Endpoint: Endpoint{URL: "https://" + address, CAPEM: cp.ServingCA.CertPEM},
		AuditLog: auditLog,
		process: &process{
			name:    name,
			program: cp.Tools.APIServer,
			logFile: cp.path(name + ".log"),
			args:    flags,
			env:     opts.APIServerEnv,
		},
	}
	s.Meter = Meter{s.process}
	if s.adminHTTP, err = s.HTTPClient(cp.Admin); err != nil {
		return nil, err
	}
	s.admin, err = kubernetes.NewForConfigAndClient(s.Config(cp.Admin), s.adminHTTP)
	return s, err
}

// Start runs a stopped apiserver again and waits for its /readyz.
func (s *APIServer) Start(ctx context.Context) error {
	return s.process.start(ctx, answersOK(s.adminHTTP, s.URL+"/readyz"))
}

// Stop shuts the apiserver down gracefully, as an upgrade would.
func (s *APIServer) Stop() error { return s.process.stop() }

// Kill ends the apiserver at once, as a crash would.
func (s *APIServer) Kill() { s.process.kill() }

// Restart is Stop and then Start.
func (s *APIServer) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start(ctx)
}

// Freeze suspends the apiserver: connections open and stay open, but nothing
// is answered until Thaw.
func (s *APIServer) Freeze() error { return s.process.signal(syscall.SIGSTOP) }

// Thaw resumes a frozen apiserver.
func (s *APIServer) Thaw() error { return s.process.signal(syscall.SIGCONT) }

// Log returns the output of all its runs so far.
func (s *APIServer) Log() string { return s.process.logFrom(0) }

// Metrics scrapes the apiserver directly. Naming the counters and gauges that are
// wanted saves parsing the rest of a long page.
func (s *APIServer) Metrics(ctx context.Context, only ...string) (Metrics, error) {
	return scrape(ctx, s.adminHTTP, s.URL+"/metrics", only...)
}
