package proxy

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Config sets up a Server. Each field is a flag of `seawall serve`, and errors
// name the flag. Start from DefaultConfig.
type Config struct {
	Listen            string   // --listen; several addresses have commas between them
	MetricsListen     string   // --metrics-listen
	Upstreams         []string // --upstream; empty for the kubeconfig's server
	UpstreamGroups    []string // --upstream-group; each is NAME=URL[,URL...]
	UpstreamFallbacks []string // --upstream-fallback; each is GROUP=OTHER
	PrivateUpstreams  bool     // --private-upstreams
	Kubeconfig        string   // --kubeconfig
	DataDir           string   // --data-dir

	TLSCertFile       string // --tls-cert-file
	TLSPrivateKeyFile string // --tls-private-key-file
	// Without a front-proxy pair, only tokens are accepted.
	ClientCAFile        string // --client-ca-file
	ProxyClientCertFile string // --proxy-client-cert-file
	ProxyClientKeyFile  string // --proxy-client-key-file

	GRPCListen   string   // --grpc-listen
	AdminCAFile  string   // --admin-ca-file
	AdminGroups  []string // --admin-groups
	ViewerGroups []string // --viewer-groups

	EtcdServers          []string // --etcd-servers
	EtcdCAFile           string   // --etcd-cafile
	EtcdCertFile         string   // --etcd-certfile
	EtcdKeyFile          string   // --etcd-keyfile
	EtcdPrefix           string   // --etcd-prefix
	GRPCAdvertiseAddress string   // --grpc-advertise-address
	PeerListen           string   // --peer-listen
	Peers                []string // --peers
	PeerAdvertiseAddress string   // --peer-advertise-address

	UpstreamRamp          time.Duration // --upstream-ramp
	RebalanceWatchesAfter time.Duration // --rebalance-watches-after
	GoawayChance          float64       // --goaway-chance
	GoawayRate            int           // --goaway-rate
	ShutdownDelay         time.Duration // --shutdown-delay-duration
	ShutdownDrain         time.Duration // --shutdown-drain-duration
	ProxyProtocolFrom     []string      // --proxy-protocol-from

	// MemoryLimit is in bytes, or zero for none. It sizes the budgets and starts the
	// shedding; reading the cgroup and telling the collector are left to the caller.
	MemoryLimit int64 // --memory-limit
	// Zero has each of these four chosen from the memory limit and the processors.
	MaxConnections      int // --max-connections
	MaxTLSHandshakes    int // --max-tls-handshakes
	MaxHeaderBytes      int // --max-header-bytes
	MaxWatchesPerClient int // --max-watches-per-client

	MaxStreamsPerConnection int // --http2-max-streams-per-connection

	ReviewCacheTTL      time.Duration // --review-cache-ttl
	ReviewCacheStaleFor time.Duration // --review-cache-stale-for
	ShareNodeReviews    bool          // --share-node-reviews

	// The in-flight caps are per upstream, and off at zero.
	MaxRequestsInflight         int           // --max-requests-inflight
	MaxMutatingRequestsInflight int           // --max-mutating-requests-inflight
	MaxReviewsInflight          int           // --max-reviews-inflight
	QueueTimeout                time.Duration // --queue-timeout
	FirstLoadTimeout            time.Duration // --first-load-timeout
	ClientQPS                   float64       // --client-qps
	ClientBurst                 int           // --client-burst

	MaxAddedDelay     time.Duration // --max-added-delay
	MaxFirstLoadDelay time.Duration // --max-first-load-delay
	ShareLists        bool          // --share-lists
	PolicyFile        string        // --policy
	Observe           bool          // --observe

	// Mirror is empty or "off", or has "auto" and resources such as "deployments.apps".
	Mirror []string // --mirror
	// MirrorAuditLog is a file, or "off". Standard output is "-" or empty.
	MirrorAuditLog string // --mirror-audit-log
	// MirrorMaxBandwidth is in bytes a second, or zero for no limit.
	MirrorMaxBandwidth int64 // --mirror-max-bandwidth
	// MirrorStaleFor is how long listed copies answer MirrorStaleUsers while no apiserver does.
	MirrorStaleFor   time.Duration // --mirror-stale-for
	MirrorStaleUsers []string      // --mirror-stale-users

	// EtcdQuota is that of the cluster's own etcd in bytes, or zero if it is not known.
	EtcdQuota int64 // --etcd-quota

	// HistoryMaxSize is in bytes, or zero to write none.
	HistoryMaxSize int64 // --history-max-size

	BreakGlassUsers   []string // --break-glass-users
	ControlPlaneUsers []string // --control-plane-users

	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// DefaultConfig returns the defaults, which lack only the files.
func DefaultConfig() Config {
	return Config{
		Listen:                  ":8443",
		MetricsListen:           "127.0.0.1:8080",
		DataDir:                 "/var/lib/seawall",
		EtcdPrefix:              "/seawall",
		UpstreamRamp:            30 * time.Second,
		RebalanceWatchesAfter:   65 * time.Second, // bookmarks come each minute
		GoawayRate:              5,
		ShutdownDelay:           5 * time.Second,
		ShutdownDrain:           15 * time.Second,
		MaxStreamsPerConnection: 100, // the apiserver's own
		AdminGroups:             []string{"seawall:admins"},
		ViewerGroups:            []string{"seawall:viewers"},
		ReviewCacheTTL:          10 * time.Second,
		QueueTimeout:            4 * time.Second,
		FirstLoadTimeout:        50 * time.Second, // balancers often cut a connection that is silent for a minute
		ClientBurst:             400,
		MaxAddedDelay:           25 * time.Millisecond,
		MaxFirstLoadDelay:       250 * time.Millisecond,
		MirrorAuditLog:          "-",
		MirrorMaxBandwidth:      512 << 20,
		MirrorStaleUsers:        defaultStaleUsers(),
		HistoryMaxSize:          256 << 20,
		ControlPlaneUsers:       defaultControlPlaneUsers(),
	}
}

const (
	maxGoawayChance = 0.02 // the apiserver's own limit
	maxReviewTTL    = time.Hour
	maxStaleFor     = 24 * time.Hour
	maxInflight     = 1 << 20
)

func (c *Config) validate() error {
	frontProxy := c.ProxyClientCertFile != ""
	return errors.Join(
		c.validateEtcd(),
		c.validatePeers(),
		c.validateMirror(),
		c.validateStale(),
		require(c.EtcdQuota == 0 || c.EtcdQuota >= 32<<20, "--etcd-quota must be at least 32Mi, as in 2Gi, or 0 if it is not known"),
		require(c.MirrorMaxBandwidth == 0 || c.MirrorMaxBandwidth >= 1<<20, "--mirror-max-bandwidth must be at least 1Mi, or 0 for no limit"),
		require(c.HistoryMaxSize == 0 || c.HistoryMaxSize >= 1<<20, "--history-max-size must be at least 1Mi, or 0 to write none"),
		require(c.Kubeconfig != "", "--kubeconfig is required: it holds seawall's own identity and the apiservers' CA"),
		require(c.TLSCertFile != "" && c.TLSPrivateKeyFile != "", "--tls-cert-file and --tls-private-key-file are required"),
		require(!slices.Contains(c.listenAddresses(), ""), "--listen may not be empty, or have an empty address"),
		require(c.MetricsListen != "", "--metrics-listen may not be empty"),
		require(c.DataDir != "", "--data-dir may not be empty"),
		require((c.GRPCListen == "") == (c.AdminCAFile == ""), "--grpc-listen and --admin-ca-file go together; give neither to use only the admin socket"),
		require(!slices.Contains(c.AdminGroups, ""), "--admin-groups may not have an empty name"),
		require(!slices.Contains(c.ViewerGroups, ""), "--viewer-groups may not have an empty name"),
		require(frontProxy == (c.ProxyClientKeyFile != ""),
			"--proxy-client-cert-file and --proxy-client-key-file go together; give neither to accept only tokens"),
		require(!frontProxy || c.ClientCAFile != "",
			"--proxy-client-cert-file needs --client-ca-file, to verify the certificate users that it forwards"),
		require(!c.ShareNodeReviews || c.ReviewCacheTTL != 0, "--share-node-reviews needs the cache that --review-cache-ttl=0 turns off"),
		require(!c.ShareLists || c.ReviewCacheTTL != 0, "--share-lists needs the cache that --review-cache-ttl=0 turns off"),
		require(c.ReviewCacheStaleFor == 0 || c.ReviewCacheTTL != 0, "--review-cache-stale-for needs the cache that --review-cache-ttl=0 turns off"),
		within("--goaway-chance", c.GoawayChance, 0, maxGoawayChance),
		within("--goaway-rate", c.GoawayRate, 0, 10_000),
		within("--upstream-ramp", c.UpstreamRamp, 0, time.Hour),
		within("--rebalance-watches-after", c.RebalanceWatchesAfter, 0, time.Hour),
		within("--shutdown-delay-duration", c.ShutdownDelay, 0, time.Hour),
		within("--shutdown-drain-duration", c.ShutdownDrain, 0, time.Hour),
		require(c.MemoryLimit >= 0, "--memory-limit may not be negative"),
		within("--max-connections", c.MaxConnections, 0, maxInflight),
		within("--max-tls-handshakes", c.MaxTLSHandshakes, 0, maxInflight),
		within("--max-header-bytes", c.MaxHeaderBytes, 0, 1<<20),
		within("--http2-max-streams-per-connection", c.MaxStreamsPerConnection, 1, 10_000),
		within("--max-watches-per-client", c.MaxWatchesPerClient, 0, maxInflight),
		within("--review-cache-ttl", c.ReviewCacheTTL, 0, maxReviewTTL),
		within("--review-cache-stale-for", c.ReviewCacheStaleFor, 0, maxStaleFor),
		within("--max-requests-inflight", c.MaxRequestsInflight, 0, maxInflight),
		within("--max-mutating-requests-inflight", c.MaxMutatingRequestsInflight, 0, maxInflight),
		within("--max-reviews-inflight", c.MaxReviewsInflight, 0, maxInflight),
		within("--queue-timeout", c.QueueTimeout, time.Millisecond, time.Minute),
		within("--first-load-timeout", c.FirstLoadTimeout, 0, 10*time.Minute),
		within("--max-added-delay", c.MaxAddedDelay, time.Millisecond, time.Second),
		within("--max-first-load-delay", c.MaxFirstLoadDelay, 0, time.Second),
		within("--client-qps", c.ClientQPS, 0, maxInflight),
		within("--client-burst", c.ClientBurst, 1, maxInflight),
	)
}

func (c *Config) listenAddresses() []string { return strings.Split(c.Listen, ",") }

func (c *Config) balancers() (cidrs []netip.Prefix, _ error) {
	for _, given := range c.ProxyProtocolFrom {
		cidr, err := netip.ParsePrefix(given)
		if err != nil || cidr.Bits() == 0 || cidr.Addr().Is4In6() {
			return nil, fmt.Errorf("--proxy-protocol-from has %q, but must list the balancers' own CIDRs, as in 192.0.2.7/32", given)
		}
		cidrs = append(cidrs, cidr)
	}
	return cidrs, nil
}

func require(holds bool, message string) error {
	if holds {
		return nil
	}
	return errors.New(message)
}

func within[T int | float64 | time.Duration](flag string, value, least, most T) error {
	if least <= value && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %v, but must be between %v and %v", flag, value, least, most)
}
