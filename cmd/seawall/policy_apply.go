package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	"seawall.dev/seawall/internal/policycheck"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type applyOptions struct {
	revisionOptions
	files         policyFiles
	force         bool
	confirmWithin time.Duration
}

func newApplyCommand() *cobra.Command {
	o := new(applyOptions)
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Replace the policy",
		Long: `Replace the policy. Several files, a folder and several documents make one policy,
with their rules in order.

It refuses a policy that would deny or starve heartbeats, nodes or the control
plane. A dry run also shows whose recent requests fit each changed rule.`,
		Example: `  seawall policy apply -f policy.yaml --reason "pace the scraper"

  # Roll it back in 5 minutes, unless 'seawall policy confirm' is run
  seawall policy apply -f policies/ --confirm-within 5m

  # Only if nobody has changed it since revision 7
  seawall policy apply -f policy.yaml --if-revision 7`,
	}
	o.files.addRequiredFlags(cmd)
	o.addFlags(cmd)
	cmd.Flags().BoolVar(&o.force, "force", false, "apply it even if it could stop the cluster")
	cmd.Flags().DurationVar(&o.confirmWithin, "confirm-within", 0, "roll it back unless it is confirmed in this time, from 1s to 24h")
	return new(remote).attach(cmd, o.run)
}

func (o *applyOptions) run(c call) error {
	_, document, err := o.files.read(c.InOrStdin())
	if err != nil {
		return err
	}
	request := &policyv1.ApplyPolicyRequest{
		Document: document, Reason: o.reason, DryRun: o.dryRun, Force: o.force, ExpectedRevision: c.given("if-revision", o.expected),
	}
	if c.Flags().Changed("confirm-within") {
		request.ConfirmWithin = durationpb.New(o.confirmWithin)
	}
	applied, err := c.api.ApplyPolicy(c.Context(), request)
	if err != nil {
		return err
	}
	preview := applied.GetPreview()
	c.PrintErr(view.Cautions(preview))
	plain := view.RuleImpacts(preview)
	if applied.GetNeedsForce() && !o.force {
		return errors.Join(c.print(applied, plain), fmt.Errorf("this policy could stop the cluster, and would be refused\n%s", policycheck.Remedy(preview.GetHarms())))
	}
	return c.print(applied, append(plain, view.Applied(applied.GetRevision(), applied.GetChanged(), o.dryRun)...))
}
