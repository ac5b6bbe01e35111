package proxy

import (
	"runtime"
	"syscall"
	"time"
)

const busyPercent = 90

// processors measures the process's own use of them. The zero value is ready.
type processors struct {
	used time.Duration
	at   time.Time
}

// busy reports whether nearly all were in use since the last call.
func (p *processors) busy() bool {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return false
	}
	last := *p
	p.used, p.at = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()), time.Now()
	return !last.at.IsZero() && 100*(p.used-last.used) > busyPercent*p.at.Sub(last.at)*time.Duration(runtime.GOMAXPROCS(0))
}
