package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	stopTimeout  = 45 * time.Second
	logTailLines = 25
)

// A process is a server that can be run repeatedly, one run at a time.
type process struct {
	name, program, logFile string
	args                   []string
	env                    []string // added to this process's own

	mu      sync.Mutex
	current *run
}

type run struct {
	cmd      *exec.Cmd
	logStart int64         // where this run's output begins in the log file
	exited   chan struct{} // closed once err is set
	err      error
}

// start runs the program until ready succeeds. If it never does, the program
// is killed and the error shows the end of its log.
func (p *process) start(ctx context.Context, ready func(context.Context) error) error {
	r, err := p.spawn()
	if err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-r.exited:
			cancel(fmt.Errorf("it ended with %s", r.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := waitFor(ctx, p.name, ready); err != nil {
		p.kill()
		return p.withLogTail(r, err)
	}
	return nil
}

func (p *process) spawn() (*run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		return nil, errors.New("it has not been stopped")
	}
	log, err := os.OpenFile(p.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	r := &run{cmd: exec.Command(p.program, p.args...), logStart: info.Size(), exited: make(chan struct{})}
	r.cmd.Env = append(os.Environ(), p.env...)
	r.cmd.Stdout, r.cmd.Stderr = log, log
	r.cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that forked it ends, so that
		// thread must be held for as long as the child runs.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := r.cmd.Start()
		started <- err
		if err == nil {
			r.err = r.cmd.Wait()
			close(r.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.current = r
	return r, nil
}

func (p *process) signal(sig syscall.Signal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return fmt.Errorf("%s is not running", p.name)
	}
	return p.current.cmd.Process.Signal(sig)
}

func (p *process) pid() (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return 0, fmt.Errorf("%s is not running", p.name)
	}
	return p.current.cmd.Process.Pid, nil
}

// takeRun hands the current run, if any, to the one caller that will end it.
func (p *process) takeRun() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.current
	p.current = nil
	return r
}

func (p *process) kill() {
	if r := p.takeRun(); r != nil {
		r.kill()
	}
}

func (r *run) kill() {
	_ = r.cmd.Process.Kill() // fails only if it has already ended
	<-r.exited
}

// stop sends SIGTERM and reports anything but a clean exit in answer to it.
func (p *process) stop() error {
	r := p.takeRun()
	if r == nil {
		return nil
	}
	err := r.terminate()
	if _, report, found := strings.Cut(p.logFrom(r.logStart), "WARNING: DATA RACE"); found {
		report, _, _ = strings.Cut(report, "==================")
		return fmt.Errorf("%s reported a data race:%s", p.name, report)
	}
	if err != nil {
		return p.withLogTail(r, fmt.Errorf("stop %s: %w", p.name, err))
	}
	return nil
}

func (r *run) terminate() error {
	if err := r.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		r.kill()
		return fmt.Errorf("it had already ended with %s", r.cmd.ProcessState)
	}
	// A frozen process acts on SIGTERM only once it runs again.
	_ = r.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-r.exited:
		return r.err
	case <-time.After(stopTimeout):
		r.kill()
		return fmt.Errorf("still running %s after SIGTERM", stopTimeout)
	}
}

func (p *process) logFrom(offset int64) string {
	log, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(log[min(offset, int64(len(log))):])
}

func (p *process) withLogTail(r *run, err error) error {
	log := strings.TrimSpace(p.logFrom(r.logStart))
	// A crash's cause comes before its stack traces, not after them.
	if _, crash, found := strings.Cut(log, "\npanic: "); found {
		lines := strings.Split(crash, "\n")
		return fmt.Errorf("%w\npanic: %s", err, strings.Join(lines[:min(logTailLines, len(lines))], "\n"))
	}
	lines := strings.Split(log, "\n")
	return fmt.Errorf("%w\nthe log of %s ends:\n%s", err, p.name, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
}

// overrideFlags replaces, not repeats, because list-valued flags accumulate.
func overrideFlags(defaults, overrides []string) []string {
	name := func(flag string) string {
		name, _, _ := strings.Cut(flag, "=")
		return name
	}
	kept := slices.DeleteFunc(slices.Clone(defaults), func(flag string) bool {
		return slices.ContainsFunc(overrides, func(override string) bool { return name(override) == name(flag) })
	})
	return append(kept, overrides...)
}
