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

// memoryLimit returns that of --memory-limit, or else the cgroup's, or zero. A cgroup's does not say that
// the machine has so much, and an apiserver may run beside seawall, so it counts for at most half of that.
func memoryLimit(flag string, cgroup, machine memlimit.Provider, log *slog.Logger) (int64, error) {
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
	if total, err := machine(); err == nil && limit > total/2 {
		log.Info("using half of the machine's memory, which is less than the cgroup's limit; give --memory-limit for more", "bytes", total/2)
		limit = total / 2
	}
	return int64(min(limit, math.MaxInt64)), nil
}
