package proxy

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// Config sets up a Server. Each field is a flag of `seawall serve`, and errors
// name the flag. Start from DefaultConfig.
type Config struct {
	Listen         string   // --listen
	MetricsListen  string   // --metrics-listen
	Upstreams      []string // --upstream; empty for the kubeconfig's server
	UpstreamGroups []string // --upstream-group; each is NAME=URL[,URL...]
	Kubeconfig     string   // --kubeconfig
	DataDir        string   // --data-dir

	TLSCertFile       string // --tls-cert-file
	TLSPrivateKeyFile string // --tls-private-key-file
	// Without a front-proxy pair, only tokens are accepted.
	ClientCAFile        string // --client-ca-file
	ProxyClientCertFile string // --proxy-client-cert-file
	ProxyClientKeyFile  string // --proxy-client-key-file

	GRPCListen  string   // --grpc-listen
	AdminCAFile string   // --admin-ca-file
	AdminGroups []string // --admin-groups

	GoawayChance float64 // --goaway-chance

	ReviewCacheTTL      time.Duration // --review-cache-ttl
	ReviewCacheStaleFor time.Duration // --review-cache-stale-for
	ShareNodeReviews    bool          // --share-node-reviews

	// The in-flight bounds are per upstream.
	MaxRequestsInflight         int           // --max-requests-inflight
	MaxMutatingRequestsInflight int           // --max-mutating-requests-inflight
	MaxReviewsInflight          int           // --max-reviews-inflight
	QueueTimeout                time.Duration // --queue-timeout
	ClientQPS                   float64       // --client-qps
	ClientBurst                 int           // --client-burst

	MaxAddedDelay time.Duration // --max-added-delay
	ShareLists    bool          // --share-lists
	PolicyFile    string        // --policy
	Observe       bool          // --observe

	BreakGlassUsers   []string // --break-glass-users
	ControlPlaneUsers []string // --control-plane-users

	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// DefaultConfig returns the defaults, which lack only the files.
func DefaultConfig() Config {
	return Config{
		Listen:                      ":8443",
		MetricsListen:               "127.0.0.1:8080",
		DataDir:                     "/var/lib/seawall",
		AdminGroups:                 []string{"seawall:admins"},
		ReviewCacheTTL:              10 * time.Second,
		MaxRequestsInflight:         400,
		MaxMutatingRequestsInflight: 200,
		MaxReviewsInflight:          16,
		QueueTimeout:                4 * time.Second,
		ClientQPS:                   200,
		ClientBurst:                 400,
		MaxAddedDelay:               25 * time.Millisecond,
		ControlPlaneUsers:           defaultControlPlaneUsers(),
	}
}

// defaultControlPlaneUsers names each identity, because kube-system is also
// where telemetry agents get installed.
func defaultControlPlaneUsers() []string {
	users := []string{
		"system:apiserver", "system:kube-controller-manager", "system:kube-scheduler",
		"system:cloud-controller-manager", "system:kube-proxy",
		"kube-apiserver-kubelet-client", // kubelets review it for every exec and log
	}
	for _, account := range []string{
		"attachdetach-controller", "certificate-controller", "cloud-controller-manager", "cloud-node-controller",
		"clusterrole-aggregation-controller", "coredns", "cronjob-controller", "daemon-set-controller",
		"deployment-controller", "disruption-controller", "endpoint-controller", "endpointslice-controller",
		"endpointslicemirroring-controller", "ephemeral-volume-controller", "expand-controller",
		"generic-garbage-collector", "horizontal-pod-autoscaler", "job-controller", "kube-dns", "kube-proxy",
		"namespace-controller", "node-controller", "persistent-volume-binder", "pod-garbage-collector",
		"pv-protection-controller", "pvc-protection-controller", "replicaset-controller", "replication-controller",
		"resource-claim-controller", "resourcequota-controller", "root-ca-cert-publisher", "route-controller",
		"service-account-controller", "service-controller", "statefulset-controller",
	} {
		users = append(users, "system:serviceaccount:kube-system:"+account)
	}
	return users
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
		require(c.Kubeconfig != "", "--kubeconfig is required: it holds seawall's own identity and the apiservers' CA"),
		require(c.TLSCertFile != "" && c.TLSPrivateKeyFile != "", "--tls-cert-file and --tls-private-key-file are required"),
		require(c.Listen != "", "--listen may not be empty"),
		require(c.MetricsListen != "", "--metrics-listen may not be empty"),
		require(c.DataDir != "", "--data-dir may not be empty"),
		require((c.GRPCListen == "") == (c.AdminCAFile == ""), "--grpc-listen and --admin-ca-file go together; give neither to use only the admin socket"),
		require(!slices.Contains(c.AdminGroups, ""), "--admin-groups may not have an empty name"),
		require(frontProxy == (c.ProxyClientKeyFile != ""),
			"--proxy-client-cert-file and --proxy-client-key-file go together; give neither to accept only tokens"),
		require(!frontProxy || c.ClientCAFile != "",
			"--proxy-client-cert-file needs --client-ca-file, to verify the certificate users that it forwards"),
		require(!c.ShareNodeReviews || c.ReviewCacheTTL != 0, "--share-node-reviews needs the cache that --review-cache-ttl=0 turns off"),
		require(!c.ShareLists || c.ReviewCacheTTL != 0, "--share-lists needs the cache that --review-cache-ttl=0 turns off"),
		require(c.ReviewCacheStaleFor == 0 || c.ReviewCacheTTL != 0, "--review-cache-stale-for needs the cache that --review-cache-ttl=0 turns off"),
		within("--goaway-chance", c.GoawayChance, 0, maxGoawayChance),
		within("--review-cache-ttl", c.ReviewCacheTTL, 0, maxReviewTTL),
		within("--review-cache-stale-for", c.ReviewCacheStaleFor, 0, maxStaleFor),
		within("--max-requests-inflight", c.MaxRequestsInflight, 1, maxInflight),
		within("--max-mutating-requests-inflight", c.MaxMutatingRequestsInflight, 1, maxInflight),
		within("--max-reviews-inflight", c.MaxReviewsInflight, 1, maxInflight),
		within("--queue-timeout", c.QueueTimeout, time.Millisecond, time.Minute),
		within("--max-added-delay", c.MaxAddedDelay, time.Millisecond, time.Second),
		within("--client-qps", c.ClientQPS, 0, maxInflight),
		within("--client-burst", c.ClientBurst, 1, maxInflight),
	)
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
