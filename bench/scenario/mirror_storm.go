package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/load"
)

// OwnNodeInterval is between an agent's LISTs of its own node's pods.
const OwnNodeInterval = time.Second

var mirrorVariants = []variant{
	{name: "json", list: gzipVariant.list},
	{name: "protobuf", list: load.List{Path: allPodsPath, Gzip: true, Protobuf: true}},
	{name: "rv0", list: load.List{Path: allPodsPath + "?resourceVersion=0", Gzip: true}},
	{name: "pages", list: load.List{Path: allPodsPath + "?limit=500", Gzip: true, Paged: true}},
	{name: "accounts", list: gzipVariant.list, credentials: separateAccounts},
	{name: "own-node", list: gzipVariant.list, ownNode: true},
	{name: "no-gzip", list: load.List{Path: allPodsPath}},
}

// MirrorVariantNames returns the values of Mirror.Variants.
func MirrorVariantNames() []string { return namesOf(mirrorVariants) }

// A MirroredStorm is one variant of the LIST storm through the mirror.
type MirroredStorm struct {
	Variant string
	Gzip    bool
	Outcome
	Lists load.Summary
	// Mirrored counts the LISTs served from memory, and Reviews those that reached the apiserver.
	Mirrored, Reviews int
	// The apiserver's cores are those of the probes alone, and of the storm's second half.
	QuietCores, LateCores float64
	SeawallCores          float64
}

// Storms runs each chosen variant once. With an error, it returns those before it.
func (m *MirrorLab) Storms(ctx context.Context) (storms []MirroredStorm, _ error) {
	for _, v := range variantsNamed(mirrorVariants, m.Variants) {
		if err := m.lab.onRoute(ctx, mirrorPlan, func(via route) error {
			storm, err := m.storm(ctx, via, v)
			if err == nil {
				storms = append(storms, storm)
			}
			return err
		}); err != nil {
			return storms, fmt.Errorf("variant %s: %w", v.name, err)
		}
	}
	return storms, nil
}

func (m *MirrorLab) storm(ctx context.Context, via route, v variant) (MirroredStorm, error) {
	s := ListStorm{Interval: m.Interval, Duration: m.StormFor, Baseline: m.Baseline}
	if v.ownNode {
		s.Interval = OwnNodeInterval
	}
	var r listResult
	var stormErr error
	cpu, err := traceCPU(ctx, m.lab.cp.APIServers[0].Meter, func() { r, stormErr = s.storm(ctx, m.lab, via, v, m.who, m.agents[v.credentials]) })
	if err := errors.Join(err, stormErr); err != nil {
		return MirroredStorm{}, err
	}
	m.lab.showFailures("LIST", r.lists)
	m.lab.showFailedProbes(r.trial)
	return MirroredStorm{
		Variant: v.name, Gzip: v.list.Gzip, Outcome: r.outcome(), Lists: r.lists, Mirrored: r.mirrored, Reviews: r.reviews,
		QuietCores:   cpu.cores(r.quietBegan, r.quietBegan.Add(s.Baseline)),
		LateCores:    cpu.cores(r.began.Add(s.Duration/2), r.began.Add(s.Duration)),
		SeawallCores: r.cores(r.seawallCPU),
	}, nil
}
