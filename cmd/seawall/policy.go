package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newPolicyCommand() *cobra.Command {
	return asGroup(&cobra.Command{
		Use:   "policy",
		Short: "Work with policies",
		Example: `  seawall policy get > policy.yaml
  seawall policy diff -f policy.yaml
  seawall policy apply -f policy.yaml --reason "pace the scraper"`,
	}, newValidateCommand(), newApplyCommand(), newConfirmCommand(), newDiffCommand(), newGetCommand(), newHistoryCommand(), newRollbackCommand(), newImportCommand())
}

func decodeRevision(revision *policyv1.Revision) (*policy.Policy, error) {
	decoded, err := policy.Decode([]byte(revision.GetDocument()))
	if err != nil {
		return nil, fmt.Errorf("revision %d may be from another version of seawall: %w", revision.GetNumber(), err)
	}
	return decoded, nil
}

func (r *remote) completeRevision(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return r.complete(cmd, func(ctx context.Context, api *client.Client) (numbers []string) {
		list, _ := api.ListRevisions(ctx, &policyv1.ListRevisionsRequest{})
		for _, revision := range list.GetRevisions() {
			numbers = append(numbers, strconv.FormatUint(revision.GetNumber(), 10))
		}
		return numbers
	})
}

// revisionArgument returns nil if there is none.
func revisionArgument(args []string) (*uint64, error) {
	if len(args) == 0 {
		return nil, nil
	}
	number, err := strconv.ParseUint(args[0], 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the revision is %q, but must be a number from 'seawall policy history'", args[0])
	}
	return &number, nil
}

// revisionOptions are the flags of the commands that make a revision.
type revisionOptions struct {
	reason   string
	dryRun   bool
	expected uint64
}

func (o *revisionOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.reason, "reason", "", reasonUsage)
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "check it, and change nothing")
	cmd.Flags().Uint64Var(&o.expected, "if-revision", 0, "fail unless this `number` is the current revision")
}
