package controlplane

import (
	"context"
	"errors"
	"net/http"
)

// startEtcd returns the client URL of a healthy single-member etcd.
func (cp *ControlPlane) startEtcd(ctx context.Context) (string, error) {
	client, clientErr := FreeAddress()
	peer, peerErr := FreeAddress()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return "", err
	}
	clientURL, peerURL := "http://"+client, "http://"+peer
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
	return clientURL, cp.etcd.start(ctx, answersOK(http.DefaultClient, clientURL+"/health"))
}
