package controlplane

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"strconv"
	"strings"
)

// SeawallOptions shape one seawall. The zero value fronts every apiserver and
// leaves all tuning flags but the shutdown delay at their defaults.
type SeawallOptions struct {
	// Flags have the form --name=value. Each replaces the default flag of that name.
	Flags []string
	// TokensOnly leaves out the front-proxy certificate.
	TokensOnly bool
	// Upstreams are URLs to use instead of those of all the apiservers.
	Upstreams []string
	// Program is run instead of that of SeawallBinary.
	Program string
}

// A Seawall is one "seawall serve". It keeps its addresses and files across
// restarts.
type Seawall struct {
	Endpoint
	Meter
	// MetricsURL is the base of /metrics, /livez and /readyz.
	MetricsURL string
	Files      SeawallFiles

	process *process
}

// StartSeawall is NewSeawall and then Start.
func (cp *ControlPlane) StartSeawall(ctx context.Context, opts SeawallOptions) (*Seawall, error) {
	s, err := cp.NewSeawall(ctx, opts)
	if err != nil {
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// NewSeawall prepares a seawall without starting it, so that its files can be
// changed or its upstreams stopped first. ControlPlane.Stop stops it too.
func (cp *ControlPlane) NewSeawall(ctx context.Context, opts SeawallOptions) (*Seawall, error) {
	program, err := SeawallBinary(ctx)
	if err != nil {
		return nil, err
	}
	program = cmp.Or(opts.Program, program)
	address, addressErr := FreeAddress()
	metricsAddress, metricsErr := FreeAddress()
	if err := errors.Join(addressErr, metricsErr); err != nil {
		return nil, err
	}
	upstreams := opts.Upstreams
	if len(upstreams) == 0 {
		for _, server := range cp.APIServers {
			upstreams = append(upstreams, server.URL)
		}
	}

	cp.mu.Lock()
	defer cp.mu.Unlock()
	name := "seawall"
	if n := len(cp.seawalls); n > 0 {
		name += "-" + strconv.Itoa(n)
	} else if err := cp.grantSeawallAccess(ctx); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cp.path(name), 0o700); err != nil {
		return nil, err
	}
	files, err := cp.writeSeawallFiles(cp.path(name), upstreams[0])
	if err != nil {
		return nil, err
	}
	flags := []string{
		"--listen=" + address,
		"--metrics-listen=" + metricsAddress,
		"--upstream=" + strings.Join(upstreams, ","),
		"--kubeconfig=" + files.Kubeconfig,
		"--tls-cert-file=" + files.ServingCert,
		"--tls-private-key-file=" + files.ServingKey,
		"--client-ca-file=" + files.ClientCA,
		"--data-dir=" + files.DataDir,
		"--shutdown-delay-duration=0", // no balancer has to notice
	}
	if !opts.TokensOnly {
		flags = append(flags, "--proxy-client-cert-file="+files.ProxyCert, "--proxy-client-key-file="+files.ProxyKey)
	}
	s := &Seawall{
		Endpoint:   Endpoint{URL: "https://" + address, CAPEM: cp.ServingCA.CertPEM},
		MetricsURL: "http://" + metricsAddress,
		Files:      files,
		process: &process{
			name:    name,
			program: program,
			logFile: cp.path(name + ".log"),
			args:    append([]string{"serve"}, overrideFlags(flags, opts.Flags)...),
		},
	}
	s.Meter = Meter{s.process}
	cp.seawalls = append(cp.seawalls, s)
	return s, nil
}

// Start runs seawall and waits for its /readyz.
func (s *Seawall) Start(ctx context.Context) error {
	return s.process.start(ctx, s.Ready)
}

// StartLive runs seawall and waits only for its /livez, for when its upstreams
// are down.
func (s *Seawall) StartLive(ctx context.Context) error {
	return s.process.start(ctx, answersOK(http.DefaultClient, s.MetricsURL+"/livez"))
}

// Ready asks /readyz once.
func (s *Seawall) Ready(ctx context.Context) error {
	return answersOK(http.DefaultClient, s.MetricsURL+"/readyz")(ctx)
}

// WaitReady waits for /readyz to succeed.
func (s *Seawall) WaitReady(ctx context.Context) error {
	return waitFor(ctx, s.process.name, s.Ready)
}

// Stop sends SIGTERM. It fails if seawall had crashed, does not exit with
// status 0, or reported a data race. Stopping a stopped seawall does nothing.
func (s *Seawall) Stop() error { return s.process.stop() }

// Kill ends seawall at once, as a crash would.
func (s *Seawall) Kill() { s.process.kill() }

// Restart is Stop and then Start.
func (s *Seawall) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start(ctx)
}

// Program returns the path of the binary, which is also the command line.
func (s *Seawall) Program() string { return s.process.program }

// AdminServer returns the admin socket as --server and SEAWALL_SERVER take it.
func (s *Seawall) AdminServer() string { return "unix://" + s.Files.AdminSocket }

// Log returns the output of all its runs so far.
func (s *Seawall) Log() string { return s.process.logFrom(0) }

// LogFile returns the path that Log reads.
func (s *Seawall) LogFile() string { return s.process.logFile }

// Metrics scrapes seawall's own metrics, as [APIServer.Metrics] does.
func (s *Seawall) Metrics(ctx context.Context, only ...string) (Metrics, error) {
	return scrape(ctx, http.DefaultClient, s.MetricsURL+"/metrics", only...)
}
