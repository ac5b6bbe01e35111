package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	certutil "k8s.io/client-go/util/cert"

	"seawall.dev/seawall/proxy/internal/reload"
)

func (c *Config) validateEtcd() error {
	_, _, advertiseErr := net.SplitHostPort(c.GRPCAdvertiseAddress)
	problems := []error{
		require(c.GRPCAdvertiseAddress == "" || advertiseErr == nil && c.GRPCListen != "", "--grpc-advertise-address must be HOST:PORT, and needs --grpc-listen"),
		require((c.EtcdCertFile == "") == (c.EtcdKeyFile == ""), "--etcd-certfile and --etcd-keyfile go together"),
		require(len(c.EtcdServers) > 0 || c.EtcdCAFile+c.EtcdCertFile == "", "--etcd-cafile and --etcd-certfile need --etcd-servers"),
		require(len(c.EtcdServers) == 0 || strings.Trim(c.EtcdPrefix, "/") != "" && !strings.HasPrefix(c.EtcdPrefix+"/", "/registry/"),
			"--etcd-prefix may not be empty, or within the apiserver's /registry"),
	}
	for _, server := range c.EtcdServers {
		parsed, err := url.Parse(server)
		switch {
		case err != nil || parsed.Port() == "" || parsed.User != nil || parsed.Scheme != "https" && parsed.Scheme != "http":
			problems = append(problems, errors.New("--etcd-servers takes URLs of the form https://HOST:PORT, with no user"))
		case parsed.Scheme == "http" && parsed.Hostname() != "localhost" && !net.ParseIP(parsed.Hostname()).IsLoopback():
			problems = append(problems, fmt.Errorf("--etcd-servers has %q, but only loopback may do without https: whoever writes there sets the policy", server))
		case !strings.HasPrefix(c.EtcdServers[0], parsed.Scheme+":"):
			problems = append(problems, errors.New("--etcd-servers may not mix http and https"))
		}
	}
	return errors.Join(problems...)
}

// etcdConfig reads the files. The certificate is reloaded; the CAs are not.
func (s *Server) etcdConfig() (*clientv3.Config, error) {
	c := &s.config
	if len(c.EtcdServers) == 0 {
		return nil, nil
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	var caErr, certErr error
	if c.EtcdCAFile != "" {
		secure.RootCAs, caErr = parsed("--etcd-cafile", c.EtcdCAFile, certutil.NewPoolFromBytes)(reload.Files{})
	}
	if c.EtcdCertFile != "" {
		var current func() *tls.Certificate
		current, certErr = reload.Add(s.watcher, "etcd-certfile", keyPair("--etcd-certfile", c.EtcdCertFile, "--etcd-keyfile", c.EtcdKeyFile))
		secure.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current(), nil }
	}
	return &clientv3.Config{
		Endpoints: c.EtcdServers, TLS: secure, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		})},
	}, errors.Join(caErr, certErr)
}
