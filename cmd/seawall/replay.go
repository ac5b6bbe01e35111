package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/report"
	"seawall.dev/seawall/proxy"
)

// maxAuditLogs bounds the files that are open at once.
const maxAuditLogs = 1000

type replayOptions struct {
	logs   []string
	gate   gateFlags
	files  policyFiles
	output outputFlag
	config proxy.Config
	replay proxy.ReplayOptions
}

func newReplayCommand() *cobra.Command {
	o := &replayOptions{config: proxy.DefaultConfig(), output: outputFlag{ofReport: true}}
	cmd := &cobra.Command{
		Use:   "replay --audit-log FILE...",
		Short: "Report on an apiserver's audit log, with nothing installed",
		Long: `Take the requests of an audit log through seawall's decisions, on the log's clock, and
print the report that a seawall under --observe would have given. It needs no cluster.

It reads audit.k8s.io/v1 events as JSON lines, with or without a prefix on each, as EventLists,
and as EKS and AKS export them, gzipped or not. Files and events may come in any order; a large
log is sorted in TMPDIR.

It exits with 3 if it finds what --fail-on names. With -f, only the refusals and delays that the
policy causes count.`,
		Example: `  seawall replay --audit-log /var/log/kubernetes/audit*.log*
  seawall replay --audit-log audit.log -o html > report.html

  # In CI: would this policy have refused anyone?
  seawall replay --audit-log calm-day.log.gz -f policy.yaml --fail-on refused

  # After staging: would these clients storm in production?
  seawall replay --audit-log staging.log --at-nodes 3000 --fail-on storm`,
		// A shell expands a pattern into one value of the flag, and the other files as arguments.
		RunE: func(cmd *cobra.Command, more []string) error { return o.run(cmd, slices.Concat(o.logs, more)) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&o.logs, "audit-log", nil, "`file` with audit events, or - for standard input; more may follow (required)")
	o.files.addFlags(cmd, "with a policy to try")
	flags.StringSliceVar(&o.config.Mirror, "mirror", []string{"auto"}, "`auto|off|RESOURCE,...` as seawall serve takes it")
	o.gate.addTo(cmd)
	o.output.addTo(cmd)
	addClientFlags(flags, &o.config)
	return cmd
}

func (o *replayOptions) run(cmd *cobra.Command, paths []string) (err error) {
	if err := o.check(paths); err != nil {
		return usageError(cmd, err)
	}
	if len(o.files.paths) > 0 {
		if o.replay.Policy, _, err = o.files.read(cmd.InOrStdin()); err != nil {
			return err
		}
	}
	for _, path := range paths {
		log := proxy.AuditLog{Name: "standard input", Content: cmd.InOrStdin()}
		if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			log = proxy.AuditLog{Name: path, Content: file}
		}
		o.replay.Logs = append(o.replay.Logs, log)
	}
	o.replay.Cores = o.gate.sizing.Cores
	found, baseline, err := o.play(cmd.Context())
	if err != nil {
		return err
	}
	if found.Total.Outcomes["would-mirror"] > 0 {
		found.Notes = append(found.Notes, "This takes seawall to run with --mirror, and to be granted those resources. Try --mirror=off too.")
	}
	return o.gate.printAndJudge(cmd, o.output.format, found, baseline)
}

// play also replays without the policy if --fail-on counts refusals or delays, so that only those that the policy causes count.
func (o *replayOptions) play(ctx context.Context) (found, baseline *report.Report, _ error) {
	if o.replay.Policy == nil || !slices.Contains(o.gate.failOn, "refused") && !slices.Contains(o.gate.failOn, "delayed") {
		history, err := proxy.Replay(ctx, o.config, o.replay)
		if err != nil {
			return nil, nil, err
		}
		return report.Of(history), nil, nil
	}
	with, without, err := proxy.ReplayWithBaseline(ctx, o.config, o.replay)
	if err != nil {
		return nil, nil, err
	}
	found, baseline = report.Of(with), report.Of(without)
	found.Notes = append(found.Notes, fmt.Sprintf("--fail-on counts only what the policy causes: %d of the refusals, and %d of the delays.",
		found.Refusals(baseline), found.Delays(baseline)))
	return found, baseline, nil
}

func (o *replayOptions) check(paths []string) error {
	if err := o.gate.check(); err != nil {
		return err
	}
	inputs := slices.Concat(paths, o.files.paths)
	switch i := slices.Index(inputs, "-"); {
	case len(paths) == 0:
		return errors.New("--audit-log is required")
	case len(paths) > maxAuditLogs:
		return fmt.Errorf("there are %d audit logs, but at most %d can be read at once", len(paths), maxAuditLogs)
	case i >= 0 && slices.Contains(inputs[i+1:], "-"):
		return errors.New("standard input can be read only once; give - once")
	}
	return nil
}
