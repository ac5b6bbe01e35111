// Paced-collector counts the pods of each node, with one LIST per node, and asks
// seawall's rate limit service before each.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

type options struct {
	server, rateLimitServer, caFile, tokenFile, rule string
	fallback                                         time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.server, "server", "", "seawall's `URL`")
	flag.StringVar(&o.rateLimitServer, "rate-limit-server", "", "the `HOST:PORT` of seawall's --grpc-listen")
	flag.StringVar(&o.caFile, "certificate-authority", accountDir+"ca.crt", "the CA `file` of seawall's certificate")
	flag.StringVar(&o.tokenFile, "token-file", accountDir+"token", "a `file` that holds a bearer token")
	flag.StringVar(&o.rule, "rule", "node-sweeps", "the limit to spend")
	flag.DurationVar(&o.fallback, "fallback-pause", time.Second, "the pause before each step while the service does not answer")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "paced-collector:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.server == "" || o.rateLimitServer == "" {
		return errors.New("--server and --rate-limit-server are required")
	}
	if o.fallback <= 0 {
		return errors.New("--fallback-pause must be positive")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := dial(o.rateLimitServer, o.caFile, tokenFile(o.tokenFile))
	if err != nil {
		return err
	}
	defer conn.Close()
	cluster, err := metadata.NewForConfig(&rest.Config{
		Host:            o.server,
		TLSClientConfig: rest.TLSClientConfig{CAFile: o.caFile},
		BearerTokenFile: o.tokenFile, // client-go reads it again every minute
		QPS:             -1,          // the policy sets the pace
		Timeout:         time.Minute,
	})
	if err != nil {
		return err
	}
	pace := &pacer{service: ratelimitv3.NewRateLimitServiceClient(conn), rule: o.rule, fallback: o.fallback, log: slog.Default()}
	return sweep(ctx, cluster, pace, os.Stdout)
}
