package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
)

// startEtcd returns once a single-member etcd is healthy.
func (cp *ControlPlane) startEtcd(ctx context.Context, quota int64) error {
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
			fmt.Sprint("--quota-backend-bytes=", quota),
		},
	}
	return cp.etcd.start(ctx, answersOK(http.DefaultClient, clientURL+"/health"))
}

// EtcdURL returns where the apiservers' etcd takes clients.
func (cp *ControlPlane) EtcdURL() string { return cp.etcdURL }

// FreezeEtcd suspends etcd until ThawEtcd, as a stalled disk would.
func (cp *ControlPlane) FreezeEtcd() error { return cp.etcd.signal(syscall.SIGSTOP) }

// ThawEtcd resumes a frozen etcd.
func (cp *ControlPlane) ThawEtcd() error { return cp.etcd.signal(syscall.SIGCONT) }

// CompactEtcd discards the history before a revision, as an apiserver does every five minutes.
func (cp *ControlPlane) CompactEtcd(ctx context.Context, revision int64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cp.etcdURL+"/v3/kv/compaction",
		strings.NewReader(fmt.Sprintf(`{"revision": %d, "physical": true}`, revision)))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("compact etcd: %s", response.Status)
	}
	return nil
}

// BackUpEtcd copies etcd's data, for which it stops etcd briefly. restore puts the copy back,
// and so moves the revision backwards; the apiservers should be down meanwhile.
func (cp *ControlPlane) BackUpEtcd(ctx context.Context) (restore func(context.Context) error, _ error) {
	replace := func(ctx context.Context, to, from string) error {
		cp.etcd.kill()
		return errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)), cp.etcd.start(ctx, answersOK(http.DefaultClient, cp.etcdURL+"/health")))
	}
	data, backup := cp.path("etcd"), cp.path("etcd-backup")
	return func(ctx context.Context) error { return replace(ctx, data, backup) }, replace(ctx, backup, data)
}

// EtcdMetrics scrapes the apiservers' etcd, as [APIServer.Metrics] does.
func (cp *ControlPlane) EtcdMetrics(ctx context.Context, only ...string) (Metrics, error) {
	return scrape(ctx, http.DefaultClient, cp.etcdURL+"/metrics", only...)
}
