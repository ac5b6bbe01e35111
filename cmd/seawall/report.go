package main

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"seawall.dev/seawall/cmd/seawall/internal/report"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// historyTimeout allows for reading a week from a slow disk.
const historyTimeout = time.Minute

func newReportCommand() *cobra.Command {
	since, output, r := lookBack(24*time.Hour), new(reportFormat), new(remote)
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say whom enforcing would hurt, and what happened",
		Long: `Sum up the history of every replica: who was delayed or refused, or would have been
under --observe; each storm, on a timeline with blocks and policy changes; and the costliest
workloads, with remedies and rules.`,
		Example: `  seawall report
  seawall report --since 2h -o html > incident.html
  seawall report -o json | jq '.hindered[] | select(.storm or .regardless | not)'`,
	}
	cmd.Flags().Var(&since, "since", "how far to look back, up to 7d")
	output.addFlag(cmd)
	r.addConnectionFlags(cmd, historyTimeout)
	return r.run(cmd, func(c call) error {
		response, err := c.api.GetHistory(c.Context(), &policyv1.GetHistoryRequest{Since: since.message()})
		if err != nil {
			return err
		}
		return output.print(c.OutOrStdout(), report.Of(response.GetHistory()))
	})
}

// A reportFormat is the value of --output where that can also be a page.
type reportFormat struct {
	format
	html bool
}

func (f *reportFormat) Set(value string) error {
	if f.html = value == "html"; !f.html && f.format.Set(value) != nil {
		return errors.New("it must be json, yaml or html")
	}
	return nil
}

func (f *reportFormat) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print the report as json, yaml or html")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml", "html"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *reportFormat) print(out io.Writer, r *report.Report) error {
	if f.html {
		return r.WriteHTML(out)
	}
	return printAs(out, f.format, r, r.Text().String())
}

// A lookBack is the value of --since. Zero is none.
type lookBack time.Duration

func (*lookBack) Type() string { return "duration" }

func (l *lookBack) String() string {
	if *l == 0 {
		return ""
	}
	return strings.Replace(time.Duration(*l).String(), "h0m0s", "h", 1)
}

func (l *lookBack) Set(value string) error {
	span, err := time.ParseDuration(value)
	if days, daysErr := strconv.ParseUint(strings.TrimSuffix(value, "d"), 10, 16); daysErr == nil && strings.HasSuffix(value, "d") {
		span, err = time.Duration(days)*24*time.Hour, nil
	}
	if err != nil || span <= 0 {
		return errors.New("it must be a time above zero, such as 90m, 24h or 7d")
	}
	*l = lookBack(span)
	return nil
}

func (l *lookBack) message() *durationpb.Duration {
	if *l == 0 {
		return nil
	}
	return durationpb.New(time.Duration(*l))
}

// allowForHistory lengthens the default --timeout of a command once a flag makes it read history.
func (r *remote) allowForHistory(cmd *cobra.Command, flags ...string) {
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if !cmd.Flags().Changed("timeout") && slices.ContainsFunc(flags, cmd.Flags().Changed) {
			r.config.Timeout = historyTimeout
		}
	}
}
