package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/admin/auditlog"
	"seawall.dev/seawall/proxy/internal/admin/replay"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/stage/mirror"
	"seawall.dev/seawall/proxy/internal/stage/storm"
)

// An AuditLog is one file of audit.k8s.io/v1 events.
type AuditLog struct {
	// Name is for messages.
	Name    string
	Content io.Reader
}

// ReplayOptions say what to replay, and how.
type ReplayOptions struct {
	Logs []AuditLog
	// Policy may be nil.
	Policy *policy.Policy
	// Cores are those of the apiservers together.
	Cores int
}

// Replay returns what a seawall with config would have recorded under --observe, had it stood before
// the apiservers that wrote the logs. It uses only the levels, rates, timeouts and Mirror of config.
func Replay(ctx context.Context, config Config, options ReplayOptions) (*policyv1.History, error) {
	histories, err := replayWith(ctx, config, options, options.Policy)
	if err != nil {
		return nil, err
	}
	return histories[0], nil
}

// ReplayWithBaseline is Replay, and also returns what would have been recorded with no policy.
func ReplayWithBaseline(ctx context.Context, config Config, options ReplayOptions) (history, baseline *policyv1.History, _ error) {
	histories, err := replayWith(ctx, config, options, options.Policy, nil)
	if err != nil {
		return nil, nil, err
	}
	return histories[0], histories[1], nil
}

func replayWith(ctx context.Context, config Config, options ReplayOptions, policies ...*policy.Policy) ([]*policyv1.History, error) {
	if options.Cores < 1 || config.ClientQPS < 0 || config.ClientBurst < 1 {
		return nil, errors.New("--apiserver-cores and --client-burst must be at least 1, and --client-qps at least 0")
	}
	var seawalls []replay.Config
	for _, given := range policies {
		seawall, err := newReplayed(config, options.Cores, cmp.Or(given, &policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind}))
		if err != nil {
			return nil, err
		}
		seawalls = append(seawalls, seawall)
	}
	var files []auditlog.File
	for _, log := range options.Logs {
		files = append(files, auditlog.File{Name: log.Name, Reader: log.Content})
	}
	return replay.Run(ctx, files, seawalls)
}

// newReplayed makes the parts of a seawall that decide, on a log's clock.
func newReplayed(config Config, cores int, given *policy.Policy) (replay.Config, error) {
	config.MemoryLimit = 0
	logged := new(replay.Cluster)
	b := newBase(config, slog.New(slog.DiscardHandler), logged.Now)
	d := newDeciders(b, cluster{
		catalog: logged, sizeOf: logged.Size, groups: []string{exchange.DefaultGroup}, serving: func(string) string { return exchange.DefaultGroup }, cores: cores,
		// A log shows only the least that a load cost, so a storm of them is judged against the smallest window.
		loadCores: func() float64 { return 1 },
	}, func(storm.Storm, storm.Change) {})
	_, thresholds, err := d.decideBy(given, 0)
	if err != nil {
		return replay.Config{}, err
	}
	choice, err := copies.ParseChoice(config.Mirror)
	if err != nil {
		return replay.Config{}, blame("--mirror", err)
	}
	m := mirror.New(mirror.Config{
		Copies: copies.New(copies.Config{Choice: choice, Now: logged.Now}, b.registry),
		Local:  func(schema.GroupVersion) bool { return true }, Provable: func(schema.GroupResource) bool { return true },
	}, b.registry)
	m.SetThresholds(thresholds.Clients, thresholds.Demand)
	if err := d.blocks.Set(&store.State{Policy: given}); err != nil {
		return replay.Config{}, err
	}
	return replay.Config{Cluster: logged, AllowedDelay: config.MaxAddedDelay, Cores: cores, Chain: newChain(d, serving{noteMirror: m.Replay}), Pricer: d.pricer, Usage: d.usage, Storms: d.storms}, nil
}
