package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type lockdownOptions struct {
	duration time.Duration
	reason   string
	dryRun   bool
}

func newLockdownCommand() *cobra.Command {
	var options lockdownOptions
	cmd := &cobra.Command{
		Use:   "lockdown --reason TEXT",
		Short: "Refuse all workloads but the essential ones",
		Long: `Refuse all workloads, except for reviews and the policy's essentials.

It shows whom the lockdown hits, and then starts it without asking. Open watches
are left alone.`,
		Example: `  seawall lockdown --dry-run
  seawall lockdown --reason "etcd is out of memory" --for 15m
  seawall lockdown lift`,
	}
	flags := cmd.Flags()
	flags.StringVar(&options.reason, "reason", "", "why; refused clients are shown it (required)")
	flags.DurationVar(&options.duration, "for", 0, "how long it lasts (default: until lifted)")
	flags.BoolVar(&options.dryRun, "dry-run", false, "only show whom it would hit")
	cmd.AddCommand(newLockdownLiftCommand(), newLockdownStatusCommand())
	return new(remote).attach(cmd, options.run)
}

func (o *lockdownOptions) run(c call) error {
	reason, err := refusalReason(o.reason, o.dryRun)
	if err != nil {
		return err
	}
	request := &policyv1.StartLockdownRequest{Reason: reason, DryRun: true}
	if c.Flags().Changed("for") {
		if o.duration <= 0 {
			return fmt.Errorf("--for is %v, but must be above zero; leave it out for a lockdown that lasts until lifted", o.duration)
		}
		request.Duration = durationpb.New(o.duration)
	}
	dryRun, err := c.api.StartLockdown(c.Context(), request)
	if err != nil {
		return err
	}
	c.preview(dryRun.GetImpact(), "A lockdown refuses only workloads.")
	if o.dryRun {
		return c.print(dryRun, dryRunNote)
	}
	request.DryRun = false
	return changeAllReplicas(c, func(api *client.Client) (*policyv1.StartLockdownResponse, error) {
		return api.StartLockdown(c.Context(), request)
	}, func(started *policyv1.StartLockdownResponse) text.Page {
		return append(view.Lockdown(started.GetLockdown(), time.Now()), "Open watches stay open. End it with 'seawall lockdown lift'.")
	})
}

func newLockdownLiftCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "lift",
		Short:   "End the lockdown, and readmit workloads gradually",
		Example: `  seawall lockdown lift --reason "etcd has recovered"`,
	}
	cmd.Flags().StringVar(&reason, "reason", "", reasonUsage)
	return new(remote).attach(cmd, func(c call) error {
		return changeAllReplicas(c, func(api *client.Client) (*policyv1.LiftLockdownResponse, error) {
			return api.LiftLockdown(c.Context(), &policyv1.LiftLockdownRequest{Reason: reason})
		}, func(lifted *policyv1.LiftLockdownResponse) text.Page {
			return view.Lockdown(lifted.GetLockdown(), time.Now())
		})
	})
}

func newLockdownStatusCommand() *cobra.Command {
	return new(remote).attach(&cobra.Command{
		Use:   "status",
		Short: "Show whether there is a lockdown",
		Example: `  seawall lockdown status
  seawall lockdown status -o json | jq -r .lockdown.state`,
	}, func(c call) error {
		current, err := c.api.GetLockdown(c.Context(), &policyv1.GetLockdownRequest{})
		if err != nil {
			return err
		}
		return c.print(current, view.Lockdown(current.GetLockdown(), time.Now()))
	})
}
