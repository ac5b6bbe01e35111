package main

import (
	"fmt"
	"io"
	"os/signal"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"seawall.dev/seawall/proxy"
)

func newServeCommand() *cobra.Command {
	var options serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Example: `  # Tokens only, in front of the kubeconfig's server
  seawall serve --kubeconfig seawall.conf --tls-cert-file tls.crt --tls-private-key-file tls.key

  # Certificate users too, over two apiservers
  seawall serve --kubeconfig seawall.conf --tls-cert-file tls.crt --tls-private-key-file tls.key \
    --client-ca-file ca.crt --proxy-client-cert-file front-proxy.crt --proxy-client-key-file front-proxy.key \
    --upstream https://cp-1.example:6443,https://cp-2.example:6443`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := newLogQueue(cmd.ErrOrStderr())
			defer log.flush()
			config, err := options.config(log)
			if err != nil {
				return err
			}
			signal.Ignore(syscall.SIGPIPE) // or a log collector that goes away would end the process
			tuneGC(cmd.Context(), config.MemoryLimit)
			server, err := proxy.New(config)
			if err != nil {
				return err
			}
			return server.Run(cmd.Context())
		},
	}
	options.addFlags(cmd.Flags())
	return cmd
}

type serveOptions struct {
	etcdQuota                                           string
	given                                               proxy.Config
	logFormat, logLevel, memory, bandwidth, historySize string
}

func (o *serveOptions) addFlags(flags *pflag.FlagSet) {
	o.given = proxy.DefaultConfig()
	flags.SortFlags = false
	addConnectionFlags(flags, &o.given)
	addReviewFlags(flags, &o.given)
	addAdmissionFlags(flags, &o.given)
	addShieldFlags(flags, &o.given)
	flags.StringVar(&o.etcdQuota, "etcd-quota", "0", "`size` of the cluster's etcd's --quota-backend-bytes, near which the workloads that grew it may write no more; 0 refuses none")
	o.addMirrorFlags(flags)
	addPolicyFlags(flags, &o.given)
	flags.StringVar(&o.historySize, "history-max-size", resource.NewQuantity(o.given.HistoryMaxSize, resource.BinarySI).String(), "`size` of the last 7 days' history in --data-dir, or 0 to write none")
	addReplicaFlags(flags, &o.given)
	addBalanceFlags(flags, &o.given)
	flags.StringVar(&o.memory, "memory-limit", "", "`size` such as 512Mi from which budgets are sized, or 0 for none (default: the cgroup's limit)")
	addLimitFlags(flags, &o.given)
	flags.StringVar(&o.logLevel, "log-level", "info", "debug (a line per request), info, warn or error")
	flags.StringVar(&o.logFormat, "log-format", "json", "json or text")
}

func (o *serveOptions) config(stderr io.Writer) (config proxy.Config, err error) {
	config = o.given
	if config.Logger, err = newLogger(stderr, o.logFormat, o.logLevel); err != nil {
		return config, err
	}
	bandwidth, err := resource.ParseQuantity(o.bandwidth)
	if err != nil {
		return config, fmt.Errorf("--mirror-max-bandwidth is %q, but must be a size such as 100Mi, or 0 for no limit", o.bandwidth)
	}
	historySize, err := resource.ParseQuantity(o.historySize)
	if err != nil {
		return config, fmt.Errorf("--history-max-size is %q, but must be a size such as 100Mi, or 0 to write none", o.historySize)
	}
	etcdQuota, err := resource.ParseQuantity(o.etcdQuota)
	if err != nil {
		return config, fmt.Errorf("--etcd-quota is %q, but must be a size such as 2Gi", o.etcdQuota)
	}
	config.MirrorMaxBandwidth, config.HistoryMaxSize, config.EtcdQuota = bandwidth.Value(), historySize.Value(), etcdQuota.Value()
	config.MemoryLimit, err = memoryLimit(o.memory, memlimit.FromCgroup, memlimit.FromSystem, config.Logger)
	return config, err
}

func addConnectionFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.StringVar(&c.Listen, "listen", c.Listen, "`address` where clients connect, or several with commas between them")
	flags.StringSliceVar(&c.Upstreams, "upstream", nil, "`URLs` of the apiservers: https://HOST, dns+https://NAME for each of its addresses, or file://PATH of a list (default: the kubeconfig's server)")
	flags.StringArrayVar(&c.UpstreamGroups, "upstream-group", nil, "`NAME=URL[,URL...]` of apiservers that only the policy's routes reach; may be repeated")
	flags.BoolVar(&c.PrivateUpstreams, "private-upstreams", false, "no other replica uses these apiservers, as when they listen on loopback: keep all their seats, and send clients away while they are down")
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "", "`file` with seawall's own identity and the apiservers' CA (required)")
	flags.StringVar(&c.TLSCertFile, "tls-cert-file", "", "`file` with the certificate shown to clients (required)")
	flags.StringVar(&c.TLSPrivateKeyFile, "tls-private-key-file", "", "`file` with the key of --tls-cert-file (required)")
	flags.StringVar(&c.ClientCAFile, "client-ca-file", "", "`file` with the CAs of certificate users: the same as the apiserver's")
	flags.StringVar(&c.ProxyClientCertFile, "proxy-client-cert-file", "", "`file` with the front-proxy certificate; without it, only tokens are accepted")
	flags.StringVar(&c.ProxyClientKeyFile, "proxy-client-key-file", "", "`file` with the key of --proxy-client-cert-file")
	flags.StringVar(&c.DataDir, "data-dir", c.DataDir, "`directory` for state and the admin socket")
	flags.StringVar(&c.MetricsListen, "metrics-listen", c.MetricsListen, "`address` for /metrics, /livez and /readyz, in plain HTTP")
}

func addReviewFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.DurationVar(&c.ReviewCacheTTL, "review-cache-ttl", c.ReviewCacheTTL, "how long a review's answer is reused; 0 turns the cache off")
	flags.DurationVar(&c.ReviewCacheStaleFor, "review-cache-stale-for", 0, "how much longer it is reused while every upstream is down")
	flags.BoolVar(&c.ShareNodeReviews, "share-node-reviews", false, "let one answer serve all kubelets, while no upstream has a webhook authorizer")
}

func addAdmissionFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.IntVar(&c.MaxRequestsInflight, "max-requests-inflight", c.MaxRequestsInflight, "cap on the reads in flight at each upstream (default: none)")
	flags.IntVar(&c.MaxMutatingRequestsInflight, "max-mutating-requests-inflight", c.MaxMutatingRequestsInflight, "the same for writes")
	flags.IntVar(&c.MaxReviewsInflight, "max-reviews-inflight", c.MaxReviewsInflight, "the same for reviews that miss the cache")
	flags.DurationVar(&c.QueueTimeout, "queue-timeout", c.QueueTimeout, "how long a request waits for a seat before a 429")
	flags.DurationVar(&c.FirstLoadTimeout, "first-load-timeout", c.FirstLoadTimeout, "the same for a LIST that is no repeat and in no storm, as when an informer starts; never less than --queue-timeout")
	addClientFlags(flags, c)
}

func addShieldFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.DurationVar(&c.MaxAddedDelay, "max-added-delay", c.MaxAddedDelay, "how much other work may delay light requests; sets how much runs at once")
	flags.DurationVar(&c.MaxFirstLoadDelay, "max-first-load-delay", c.MaxFirstLoadDelay, "the same for clients' first LISTs, as when informers start; never less than --max-added-delay")
	flags.BoolVar(&c.ShareLists, "share-lists", false, "send identical waiting LISTs upstream once; followers are in seawall's log, not the audit log")
	flags.BoolVar(&c.Observe, "observe", false, "report what seawall would do, and enforce only blocks and lockdown; 'seawall mode' overrides it")
}

// addClientFlags adds those that a replay has too.
func addClientFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.Float64Var(&c.ClientQPS, "client-qps", c.ClientQPS, "requests a second for each pod, node, or user at one address; 0 limits only heartbeats")
	flags.IntVar(&c.ClientBurst, "client-burst", c.ClientBurst, "requests that one client may send at once above --client-qps")
	flags.StringSliceVar(&c.BreakGlassUsers, "break-glass-users", nil, "`users` who pass every limit, as certificates in group seawall:break-glass do")
	flags.StringSliceVar(&c.ControlPlaneUsers, "control-plane-users", c.ControlPlaneUsers, "`users` at the control-plane level; replaces the default list")
	flags.Lookup("control-plane-users").DefValue = "Kubernetes' own components and controllers"
}

func (o *serveOptions) addMirrorFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.given.Mirror, "mirror", nil, "`auto|off|RESOURCE,...` whose LISTs and watches are answered from memory, and so leave the apiserver's audit log (default: off)")
	flags.StringVar(&o.given.MirrorAuditLog, "mirror-audit-log", o.given.MirrorAuditLog, "`file` that gets mirrored reads as audit.k8s.io/v1 events, - for standard output, or off")
	flags.StringVar(&o.bandwidth, "mirror-max-bandwidth", resource.NewQuantity(o.given.MirrorMaxBandwidth, resource.BinarySI).String(), "`size` that mirrored answers may send each second, or 0 for no limit")
	flags.DurationVar(&o.given.MirrorStaleFor, "mirror-stale-for", 0, "how long the resources that --mirror names are still answered while no apiserver answers, with no fresh check of access")
	flags.StringSliceVar(&o.given.MirrorStaleUsers, "mirror-stale-users", o.given.MirrorStaleUsers, "`users` who get those answers")
}

func addPolicyFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.StringVar(&c.PolicyFile, "policy", "", "`file` or folder with a policy, read with its subfolders; it becomes a new revision whenever its content changes")
	flags.StringVar(&c.GRPCListen, "grpc-listen", "", "`address` for the policy API over mutual TLS (default: only the admin socket)")
	flags.StringVar(&c.AdminCAFile, "admin-ca-file", "", "`file` with the CAs of administrators' and viewers' certificates, for --grpc-listen")
	flags.StringSliceVar(&c.AdminGroups, "admin-groups", c.AdminGroups, "`groups`, one of which an administrator's certificate must name")
	flags.StringSliceVar(&c.ViewerGroups, "viewer-groups", c.ViewerGroups, "`groups` whose certificates may see everything, and change nothing")
}

func addReplicaFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.StringSliceVar(&c.EtcdServers, "etcd-servers", nil, "`URLs` of an etcd through which replicas share policy, blocks and demand")
	flags.StringVar(&c.EtcdCAFile, "etcd-cafile", "", "`file` with the CAs of etcd's certificate (default: the system's)")
	flags.StringVar(&c.EtcdCertFile, "etcd-certfile", "", "`file` with the certificate shown to etcd")
	flags.StringVar(&c.EtcdKeyFile, "etcd-keyfile", "", "`file` with the key of --etcd-certfile")
	flags.StringVar(&c.EtcdPrefix, "etcd-prefix", c.EtcdPrefix, "`prefix` of seawall's keys in etcd; seawalls with the same one are replicas of each other")
	flags.StringVar(&c.GRPCAdvertiseAddress, "grpc-advertise-address", "", "`HOST:PORT` at which commands reach this replica (default: --grpc-listen, with the host's name if it has none)")
	flags.StringVar(&c.PeerListen, "peer-listen", "", "`address` at which replicas reach each other (default with etcd: a free port on the host of --listen)")
	flags.StringSliceVar(&c.Peers, "peers", nil, "`HOST:PORT,...` of all replicas' --peer-listen, which joins them without etcd; they must have the same serving key and --policy")
	flags.StringVar(&c.PeerAdvertiseAddress, "peer-advertise-address", "", "`HOST:PORT` by which --peers lists this replica (default: --peer-listen)")
}

func addBalanceFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.StringSliceVar(&c.UpstreamFallbacks, "upstream-fallback", nil, "`GROUP=OTHER` sends a group's requests to another while it has no ready apiserver")
	flags.DurationVar(&c.UpstreamRamp, "upstream-ramp", c.UpstreamRamp, "how long the traffic of a new or returning apiserver is paced")
	flags.DurationVar(&c.RebalanceWatchesAfter, "rebalance-watches-after", c.RebalanceWatchesAfter, "how long an apiserver must be ready, and a watch open, before watches are evened out; 0 for never")
	flags.Float64Var(&c.GoawayChance, "goaway-chance", 0, "chance, up to 0.02, that an HTTP/2 request makes its client reconnect, which balances replicas")
	flags.IntVar(&c.GoawayRate, "goaway-rate", c.GoawayRate, "connections a second that an overloaded seawall sends to other replicas; 0 for none")
	flags.DurationVar(&c.ShutdownDelay, "shutdown-delay-duration", c.ShutdownDelay, "how long seawall serves on after SIGTERM, with /readyz failing")
	flags.DurationVar(&c.ShutdownDrain, "shutdown-drain-duration", c.ShutdownDrain, "the most time over which clients are then sent away")
	flags.StringSliceVar(&c.ProxyProtocolFrom, "proxy-protocol-from", nil, "`CIDRs` of the load balancers, which must send a PROXY protocol header")
}

func addLimitFlags(flags *pflag.FlagSet, c *proxy.Config) {
	flags.IntVar(&c.MaxConnections, "max-connections", 0, "client connections (default: by the memory limit and open files)")
	flags.IntVar(&c.MaxTLSHandshakes, "max-tls-handshakes", 0, "handshakes computed at once (default: half the processors)")
	flags.IntVar(&c.MaxHeaderBytes, "max-header-bytes", 0, "size of a request's headers and URL (default: by the memory limit, up to 1 MiB)")
	flags.IntVar(&c.MaxStreamsPerConnection, "http2-max-streams-per-connection", c.MaxStreamsPerConnection, "requests at once on one connection")
	flags.IntVar(&c.MaxWatchesPerClient, "max-watches-per-client", c.MaxWatchesPerClient, "open watches of one pod, node, or user at one address (default: from the memory limit)")
}
