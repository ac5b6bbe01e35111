package controlplane

import (
	"context"
	"fmt"
)

// A Program is any further server that ends with its control plane.
type Program struct{ Meter }

// StartProgram runs a command until ready succeeds. It logs to name.log in Dir.
func (cp *ControlPlane) StartProgram(ctx context.Context, name string, command []string, ready func(context.Context) error) (*Program, error) {
	p := &Program{Meter{&process{name: name, program: command[0], args: command[1:], logFile: cp.path(name + ".log")}}}
	cp.mu.Lock()
	cp.programs = append(cp.programs, p)
	cp.mu.Unlock()
	return p, p.of.start(ctx, ready)
}

// Stop ends it at once.
func (p *Program) Stop() { p.of.kill() }

// Running returns an error, with the end of its log, if it has ended.
func (p *Program) Running() error {
	p.of.mu.Lock()
	defer p.of.mu.Unlock()
	r := p.of.current
	if r == nil {
		return fmt.Errorf("%s was stopped", p.of.name)
	}
	select {
	case <-r.exited:
		return p.of.withLogTail(r, fmt.Errorf("%s ended with %s", p.of.name, r.cmd.ProcessState))
	default:
		return nil
	}
}
