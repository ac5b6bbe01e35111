package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newConfirmCommand() *cobra.Command {
	var r remote
	var reason string
	cmd := &cobra.Command{
		Use:   "confirm [REVISION]",
		Short: "Keep a policy that was applied with --confirm-within",
		Long: `Keep a policy that was applied with --confirm-within. With a number, it fails
unless that is the revision on trial.`,
		Example:           `  seawall policy confirm 5 --reason "pods still start"`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: r.completeRevision,
	}
	cmd.Flags().StringVar(&reason, "reason", "", reasonUsage)
	return r.attach(cmd, func(c call) error {
		number, err := revisionArgument(c.args)
		if err != nil {
			return err
		}
		confirmed, err := c.api.ConfirmPolicy(c.Context(), &policyv1.ConfirmPolicyRequest{Revision: number, Reason: reason})
		if err != nil {
			return err
		}
		return c.print(confirmed, text.Pagef("Confirmed. The policy stays in force, as revision %d.", confirmed.GetRevision().GetNumber()))
	})
}
