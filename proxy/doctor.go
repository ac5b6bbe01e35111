package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"time"

	"seawall.dev/seawall/proxy/internal/admin/doctor"
	"seawall.dev/seawall/proxy/internal/reload"
)

// A Finding is the result of one of Doctor's checks. Its text may come from the
// cluster, so escape it for a terminal.
type Finding struct {
	// Check is a fixed name, such as "rbac".
	Check string `json:"check"`
	// Subject is the file, upstream or user, where a check has several.
	Subject string `json:"subject"`
	// Result is "ok", "warning", "failed" or "skipped".
	Result string `json:"result"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy"`
}

// Doctor checks whether a Server with config would work in its cluster. It
// changes nothing and opens no port, so it may run beside that Server.
//
// The credentials in userKubeconfigs are tried besides seawall's own, at config's
// upstreams. The error is for a config that contradicts itself or lacks a field.
func Doctor(ctx context.Context, config Config, userKubeconfigs ...string) ([]Finding, error) {
	_, balancersErr := config.balancers()
	if err := errors.Join(config.validate(), balancersErr); err != nil {
		return nil, err
	}
	var findings []Finding
	for _, f := range doctor.Run(ctx, doctorSetup(config, userKubeconfigs)) {
		findings = append(findings, Finding{string(f.Check), f.Subject, string(f.Result), f.Detail, f.Remedy})
	}
	return findings, ctx.Err()
}

// doctorSetup loads what New does, but goes on with the files that are good.
func doctorSetup(config Config, userKubeconfigs []string) doctor.Setup {
	b := newBase(config, slog.New(slog.DiscardHandler), time.Now)
	watcher := reload.NewWatcher(b.log, b.registry)
	setup := doctor.Setup{
		TokensOnly: config.ProxyClientCertFile == "", ShareNodeReviews: config.ShareNodeReviews,
		ClientCAFile: config.ClientCAFile, AdminCAFile: config.AdminCAFile, UserKubeconfigs: userKubeconfigs,
		Memory: doctor.Memory{Limit: config.MemoryLimit, PerPlace: bytesPerConnection, Private: config.PrivateUpstreams},
		Mirror: doctor.Mirror{Choice: config.mirrorChoice(), AuditLog: config.mirrorAuditLog(), Share: b.limits.copiedBytes, Limited: config.MemoryLimit != 0},
	}
	files, err := loadFiles(&config, watcher)
	setup.LoadErr = err
	setup.Kubeconfig, setup.ClientCAs = loaded(files.kubeconfig), loaded(files.clientCAs)
	setup.Serving, setup.FrontProxy = loaded(files.serving), loaded(files.frontProxy)
	setup.ServingTLS = files.servingTLS()
	if setup.FrontProxy == nil {
		files.frontProxy = func() *tls.Certificate { return nil }
	}
	if setup.Kubeconfig != nil {
		upstreams, err := newUpstreams(b, files, watcher)
		if setup.LoadErr = errors.Join(setup.LoadErr, err); err == nil {
			setup.Upstreams = upstreams
		}
	}
	return setup
}

func loaded[T any](current func() *T) *T {
	if current == nil {
		return nil
	}
	return current()
}
