package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/screen"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const maxTopRows = 1000

func newTopCommand() *cobra.Command {
	var once bool
	var since sinceFlag
	request := new(policyv1.TopRequest)
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show who costs the apiservers most",
		Long: `Show who costs the apiservers most, refreshed each second. Press q to quit.

COST is seconds of apiserver time asked for per second, refused requests
included. It, REQ/S, REFUSED and BYTES/S are averages over the last 10 s.
A ! marks a storm. Service accounts appear as NAMESPACE/NAME, as block takes them.
With --mirror, MIRRORED is the part answered from memory, and why the rest was not.
Under --observe, ~DELAY and ~REFUSE are the requests a second that enforcing would hold back.

With --since or --output, or when the output is not a terminal, it prints once.`,
		Example: `  seawall top
  seawall top --once
  seawall top --since 2h
  seawall top -o json | jq -r '.usage[0].workload'`,
	}
	cmd.Flags().BoolVar(&once, "once", false, "print once and exit")
	cmd.Flags().Uint32Var(&request.Limit, "limit", 50, "most `rows` to show, up to 1000")
	cmd.Flags().Var(&since, "since", "print averages over so long, up to 7d")
	r := new(remote)
	r.useHistoryTimeout(cmd, "since")
	return r.attach(cmd, func(c call) error {
		request.Since = since.message()
		if request.Limit < 1 || request.Limit > maxTopRows {
			return fmt.Errorf("--limit is %d, but must be between 1 and %d", request.Limit, maxTopRows)
		}
		width := view.Unbounded
		if terminal, ok := screen.Terminal(c.OutOrStdout()); ok {
			if !once && since == 0 && c.output == plainFormat && os.Getenv("TERM") != "dumb" {
				return showTop(c, terminal, request)
			}
			width, _ = screen.Size(terminal)
		}
		report, err := c.api.Top(c.Context(), request)
		if err != nil {
			return err
		}
		return c.print(report, view.Top{Report: report, Time: time.Now()}.Layout(width, view.Unbounded))
	})
}

// showTop polls in a goroutine of its own, so that keys work while seawall hangs.
func showTop(c call, terminal *os.File, request *policyv1.TopRequest) error {
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	frames := make(chan screen.Frame)
	go pollTop(ctx, c.api, request, ticker.C, frames)
	return screen.Show(ctx, c.InOrStdin(), terminal, frames)
}

// pollTop keeps the last report on show while seawall is away.
func pollTop(ctx context.Context, api *client.Client, request *policyv1.TopRequest, ticks <-chan time.Time, frames chan<- screen.Frame) {
	var top view.Top
	for first := true; ; first = false {
		shown := top
		select {
		case frames <- func(width, height int) []string { return shown.Layout(width, height) }:
		case <-ctx.Done():
			return
		}
		if !first {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
		if report, err := api.Top(ctx, request); err != nil {
			top.Err = err
		} else {
			top = view.Top{Report: report, Time: time.Now()}
		}
	}
}
