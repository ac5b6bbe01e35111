// Command seawall-bench runs scenarios against a control plane that it starts
// on loopback. Only its storm command can be pointed at another cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/klog/v2"

	"seawall.dev/seawall/bench/load"
)

const exitInterrupted = 130

func main() {
	// client-go would log requests that the scenarios already count as failed.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	load.BeHeartbeatsIfAsked()

	// An interrupt also ends the reader of a pipe, which must not cost the clean-up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A second Ctrl-C does not wait for the clean-up.
	context.AfterFunc(ctx, stop)

	err := newRootCommand().ExecuteContext(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintln(os.Stderr, "seawall-bench: interrupted")
		os.Exit(exitInterrupted)
	default:
		fmt.Fprintln(os.Stderr, "seawall-bench:", err)
		os.Exit(1)
	}
}
