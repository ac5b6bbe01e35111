package controlplane

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Meter asks the kernel what a running server uses. It needs Linux.
type Meter struct{ of *process }

// CPUTime returns the user and system time of all its threads so far.
func (m Meter) CPUTime() (time.Duration, error) {
	pid, err := m.of.pid()
	if err != nil {
		return 0, err
	}
	// This clock is the one of clock_getcpuclockid. /proc counts in steps of 10 ms.
	var spent unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &spent); err != nil {
		return 0, fmt.Errorf("read the CPU time of %s: %w", m.of.name, err)
	}
	return time.Duration(spent.Nano()), nil
}

// Resident returns the bytes that it has in memory.
func (m Meter) Resident() (int64, error) { return m.memory("VmRSS:") }

// PeakMemory returns the most bytes that this run has had resident.
func (m Meter) PeakMemory() (int64, error) { return m.memory("VmHWM:") }

func (m Meter) memory(label string) (int64, error) {
	pid, err := m.of.pid()
	if err != nil {
		return 0, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), label)
	var kibibytes int64
	_, err = fmt.Sscan(field, &kibibytes)
	return kibibytes << 10, err
}
