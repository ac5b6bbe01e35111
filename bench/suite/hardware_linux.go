package suite

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/prometheus/procfs"
)

func describeHardware() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	processors, processorsErr := proc.CPUInfo()
	memory, memoryErr := proc.Meminfo()
	if err := errors.Join(processorsErr, memoryErr); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores (%s) and %.0f GiB",
		runtime.NumCPU(), cmp.Or(processors[0].ModelName, "model unknown"), float64(*memory.MemTotalBytes)/(1<<30)), nil
}
