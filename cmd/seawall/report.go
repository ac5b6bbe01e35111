package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/report"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// historyTimeout allows for reading a week from a slow disk.
const historyTimeout = time.Minute

func newReportCommand() *cobra.Command {
	since := sinceFlag(24 * time.Hour)
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say whom enforcing would hurt, and what happened",
		Long: `Sum up the history of every replica: who was delayed or refused, or would have been
under --observe; each storm, on a timeline with blocks and policy changes; and the costliest
workloads, with remedies and rules.

It exits with 3 if it finds what --fail-on names.`,
		Example: `  seawall report
  seawall report --since 2h -o html > incident.html
  seawall report --since 30m --at-nodes 3000 --fail-on storm
  seawall report -o json | jq '.hindered[] | select(.storm or .regardless | not)'`,
	}
	cmd.Flags().Var(&since, "since", "how far to look back, up to 7d")
	var gate gateFlags
	gate.addTo(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := gate.check(); err != nil {
			return usageError(cmd, err)
		}
		return nil
	}
	r := &remote{config: client.Config{Timeout: historyTimeout}, output: outputFlag{ofReport: true}}
	return r.attach(cmd, func(c call) error {
		response, err := c.api.GetHistory(c.Context(), &policyv1.GetHistoryRequest{Since: since.message()})
		if err != nil {
			return err
		}
		history := response.GetHistory()
		if err := gate.printAndJudge(c.Command, c.output, report.Of(history), nil); err != nil || len(gate.failOn) == 0 {
			return err
		}
		// What was not recorded cannot pass.
		if gaps := history.GetGaps(); len(gaps) > 0 {
			return fmt.Errorf("--fail-on cannot judge an incomplete history: %s", gaps[0])
		} else if len(history.GetTotals()) == 0 {
			return errors.New("--fail-on has nothing to go by, since no request was recorded")
		}
		return nil
	})
}

func printReport(out io.Writer, output format, r *report.Report) error {
	if output == htmlFormat {
		return r.WriteHTML(out)
	}
	return printAs(out, output, r, r.Text().String())
}

// A sinceFlag is the value of --since. Zero is none.
type sinceFlag time.Duration

func (*sinceFlag) Type() string { return "duration" }

func (l *sinceFlag) String() string {
	if *l == 0 {
		return ""
	}
	return strings.Replace(time.Duration(*l).String(), "h0m0s", "h", 1)
}

func (l *sinceFlag) Set(value string) error {
	span, err := time.ParseDuration(value)
	if days, daysErr := strconv.ParseUint(strings.TrimSuffix(value, "d"), 10, 16); daysErr == nil && strings.HasSuffix(value, "d") {
		span, err = time.Duration(days)*24*time.Hour, nil
	}
	if err != nil || span <= 0 {
		return errors.New("it must be a time above zero, such as 90m, 24h or 7d")
	}
	*l = sinceFlag(span)
	return nil
}

func (l *sinceFlag) message() *durationpb.Duration {
	if *l == 0 {
		return nil
	}
	return durationpb.New(time.Duration(*l))
}

// useHistoryTimeout lengthens the default --timeout of a command once a flag makes it read history.
func (r *remote) useHistoryTimeout(cmd *cobra.Command, flags ...string) {
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if !cmd.Flags().Changed("timeout") && slices.ContainsFunc(flags, cmd.Flags().Changed) {
			r.config.Timeout = historyTimeout
		}
	}
}
