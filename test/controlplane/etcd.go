package controlplane

import (
	"context"
	"errors"
	"net/http"
)

// startEtcd returns once a single-member etcd is healthy.
func (cp *ControlPlane) startEtcd(ctx context.Context) error {
	client, clientErr := FreeAddress()
	peer, peerErr := FreeAddress()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return err
	}
	clientURL, peerURL := "http://"+client, "http://"+peer
	cp.etcdURL = clientURL
	cp.etcd = &process{
		name:    "etcd",
		program: cp.Tools.Etcd,
		logFile: cp.path("etcd.log"),
		args: []string{
			"--data-dir=" + cp.path("etcd"),
			"--listen-client-urls=" + clientURL,
			"--advertise-client-urls=" + clientURL,
			"--listen-peer-urls=" + peerURL,
			"--initial-advertise-peer-urls=" + peerURL,
			"--initial-cluster=default=" + peerURL,
			"--watch-progress-notify-interval=5s", // as kubeadm sets it
			"--unsafe-no-fsync",                   // keeps the disk out of the latencies
			"--log-level=warn",
		},
	}
	return cp.etcd.start(ctx, answersOK(http.DefaultClient, clientURL+"/health"))
}

// EtcdMetrics scrapes the apiservers' etcd, as [APIServer.Metrics] does.
func (cp *ControlPlane) EtcdMetrics(ctx context.Context, only ...string) (Metrics, error) {
	return scrape(ctx, http.DefaultClient, cp.etcdURL+"/metrics", only...)
}
