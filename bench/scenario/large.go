package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// What a control plane of 150,000 pods needs, on a machine of 24 GiB.
const largeEtcdQuota, largeApiserverMemory = 8 << 30, "GOMEMLIMIT=14GiB"

// Large is the mirror in a cluster that grows to ten times its pods, with the memory limit that is shipped.
type Large struct{ Mirror }

// Measure ends with the direct run, since the apiserver takes long to recover from it.
func (s Large) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	limit, err := controlplane.ShippedMemoryLimit()
	if err != nil {
		return nil, err
	}
	s.SeawallFlags = slices.Concat([]string{fmt.Sprint("--memory-limit=", limit)}, s.SeawallFlags)
	s.plane.EtcdQuota, s.plane.APIServerEnv = largeEtcdQuota, []string{largeApiserverMemory}
	return s.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		m, err := s.seed(ctx, l, gzipVariant)
		if err != nil {
			return nil, err
		}
		sections, err := m.growth(ctx)
		if err != nil {
			return sections, err
		}
		polling, pollingErr := m.polling(ctx, limit)
		informers, informersErr := m.nodeInformers(ctx)
		return slices.Concat(sections, polling, informers), errors.Join(pollingErr, informersErr)
	})
}

func (l *lab) describeLeases() string {
	return fmt.Sprintf("%s of the %s nodes renew their leases every 10 s.", report.Count(l.renewing()), report.Count(l.Nodes))
}
