package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/apimachinery/pkg/api/resource"
)

const leastMemory = 64 << 20

// memoryLimit returns that of --memory-limit, or else the cgroup's, or zero. It never
// uses the host's memory, which other programs need too.
func memoryLimit(flag string, cgroup memlimit.Provider, log *slog.Logger) (int64, error) {
	if flag != "" {
		quantity, err := resource.ParseQuantity(flag)
		if err != nil || !quantity.IsZero() && quantity.Value() < leastMemory {
			return 0, fmt.Errorf("--memory-limit is %q, but must be a size of at least 64Mi, or 0 for none", flag)
		}
		return quantity.Value(), nil
	}
	limit, err := cgroup()
	if err != nil && !errors.Is(err, memlimit.ErrNoLimit) && !errors.Is(err, memlimit.ErrNoCgroup) && !errors.Is(err, memlimit.ErrCgroupsNotSupported) {
		log.Warn("cannot read the cgroup's memory limit; give --memory-limit", "error", err)
	}
	return int64(min(limit, math.MaxInt64)), nil
}
