package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newApplyCommand() *cobra.Command {
	var file string
	var options revisionOptions
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Replace the policy",
		Example: `  seawall policy apply -f policy.yaml --reason "pace the scraper"

  # Only if nobody has changed it since revision 7
  seawall policy apply -f policy.yaml --if-revision 7`,
	}
	addFileFlag(cmd, &file)
	options.addFlags(cmd)
	return new(remote).attach(cmd, func(c call) error {
		_, document, err := readPolicy(file, c.InOrStdin())
		if err != nil {
			return err
		}
		applied, err := c.api.ApplyPolicy(c.Context(), &policyv1.ApplyPolicyRequest{
			Document: document, Reason: options.reason, DryRun: options.dryRun, ExpectedRevision: c.given("if-revision", options.expected),
		})
		if err != nil {
			return err
		}
		return c.print(applied, view.Applied(applied.GetRevision(), applied.GetChanged(), options.dryRun))
	})
}
