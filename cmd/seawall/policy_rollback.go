package main

import (
	"fmt"
	"strconv"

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
		Example: `  seawall policy rollback --reason "it denies the scheduler"
  seawall policy rollback 4 --dry-run`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: r.completeRevision,
	}
	options.addFlags(cmd)
	return r.attach(cmd, func(c call) error {
		request := &policyv1.RollbackPolicyRequest{
			Reason: options.reason, DryRun: options.dryRun, ExpectedRevision: c.given("if-revision", options.expected),
		}
		if len(c.args) == 1 {
			number, err := strconv.ParseUint(c.args[0], 10, 64)
			if err != nil {
				return fmt.Errorf("the revision is %q, but must be a number from 'seawall policy history'", c.args[0])
			}
			request.Revision = &number
		}
		applied, err := c.api.RollbackPolicy(c.Context(), request)
		if err != nil {
			return err
		}
		return c.print(applied, view.Applied(applied.GetRevision(), applied.GetChanged(), options.dryRun))
	})
}
