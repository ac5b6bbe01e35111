package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type blockOptions struct {
	duration      time.Duration
	reason        string
	force, dryRun bool
}

func newBlockCommand() *cobra.Command {
	var r remote
	var options blockOptions
	cmd := &cobra.Command{
		Use:   "block KIND NAME --reason TEXT",
		Short: "Refuse a client's requests for a while",
		Long: `Refuse a client's requests for a while, and end its open watches.

It shows whom the block hits, and then applies it without asking. A new block
replaces one of the same target. In a name, * stands for any text.

Kinds:
  serviceaccount, sa   NAMESPACE/NAME, as top shows it
  user, group          a name
  namespace            every service account of that namespace
  user-agent           the User-Agent that the client claims
  source               an address or a CIDR`,
		Example: `  seawall block serviceaccount telemetry/agent --for 30m --reason "lists all pods"
  seawall block user-agent 'exporter/2.*' --dry-run
  seawall block source 10.2.0.0/16 --for 5m --reason "reboot loop" --force`,
		Args:              targetArguments,
		ValidArgsFunction: r.completeTarget(activeAccounts),
	}
	flags := cmd.Flags()
	flags.DurationVar(&options.duration, "for", 30*time.Minute, "how long the block lasts, from 1s to 720h")
	flags.StringVar(&options.reason, "reason", "", "why; refused clients are shown it (required)")
	flags.BoolVar(&options.force, "force", false, "block nodes and control-plane identities too")
	flags.BoolVar(&options.dryRun, "dry-run", false, "only show whom it would hit")
	cmd.AddCommand(newBlockListCommand())
	return r.attach(cmd, options.run)
}

func (o *blockOptions) run(c call) error {
	target, err := parseTarget(c.args)
	if err != nil {
		return err
	}
	reason, err := refusalReason(o.reason, o.dryRun)
	if err != nil {
		return err
	}
	request := &policyv1.AddBlockRequest{Target: target, Duration: durationpb.New(o.duration), Reason: reason, Force: o.force, DryRun: true}
	dryRun, err := c.api.AddBlock(c.Context(), request)
	if err != nil {
		return err
	}
	c.preview(dryRun.GetImpact(), "The name is probably a typo: compare it with 'seawall top'.")
	if dryRun.GetNeedsForce() && !o.force {
		return errors.Join(c.print(dryRun, nil), errors.New(
			"nothing was blocked: the target takes in nodes or control-plane identities\nNarrow it, or add --force to block them too"))
	}
	if o.dryRun {
		return c.print(dryRun, dryRunNote)
	}
	request.DryRun = false
	return changeAllReplicas(c,
		func(api *client.Client) (*policyv1.AddBlockResponse, error) {
			return api.AddBlock(c.Context(), request)
		},
		func(added *policyv1.AddBlockResponse) text.Page { return view.Blocked(added.GetBlock(), o.duration) })
}

func activeAccounts(ctx context.Context, api *client.Client) (targets []*policyv1.Target) {
	top, _ := api.Top(ctx, &policyv1.TopRequest{Limit: maxTopRows})
	for _, row := range top.GetUsage() {
		if account := view.Workload(row.GetWorkload()); account != row.GetWorkload() {
			namespace, _, _ := strings.Cut(account, "/")
			targets = append(targets,
				&policyv1.Target{Kind: policyv1.TargetKind_TARGET_KIND_SERVICE_ACCOUNT, Name: account},
				&policyv1.Target{Kind: policyv1.TargetKind_TARGET_KIND_NAMESPACE, Name: namespace})
		}
	}
	return targets
}
