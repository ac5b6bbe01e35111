package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newRollbackCommand() *cobra.Command {
	var r remote
	var options revisionOptions
	cmd := &cobra.Command{
		Use:   "rollback [REVISION]",
		Short: "Apply an earlier revision again, by default the previous one",
		Long: `Apply an earlier revision again. With no number, it undoes the current policy, so a
second rollback goes further back. It warns of harm, but never needs --force.`,
		Example: `  seawall policy rollback --reason "it denies the scheduler"
  seawall policy rollback 4 --dry-run`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: r.completeRevision,
	}
	options.addFlags(cmd)
	return r.attach(cmd, func(c call) error {
		number, err := revisionArgument(c.args)
		if err != nil {
			return err
		}
		applied, err := c.api.RollbackPolicy(c.Context(), &policyv1.RollbackPolicyRequest{
			Revision: number, Reason: options.reason, DryRun: options.dryRun, ExpectedRevision: c.given("if-revision", options.expected),
		})
		if err != nil {
			return err
		}
		c.PrintErr(view.Warnings(applied.GetHarms()))
		return c.print(applied, view.RolledBack(applied, options.dryRun))
	})
}
