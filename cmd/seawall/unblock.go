package main

import (
	"context"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newUnblockCommand() *cobra.Command {
	var r remote
	var reason string
	cmd := &cobra.Command{
		Use:               "unblock KIND NAME",
		Short:             "End a block before it expires",
		Long:              "End a block before it expires. Give its kind and name as 'seawall block list' shows them.",
		Example:           `  seawall unblock serviceaccount telemetry/agent --reason "rolled back"`,
		Args:              targetArguments,
		ValidArgsFunction: r.completeTarget(blockedTargets),
	}
	cmd.Flags().StringVar(&reason, "reason", "", reasonUsage)
	return r.attach(cmd, func(c call) error {
		target, err := parseTarget(c.args)
		if err != nil {
			return err
		}
		return changeAllReplicas(c, func(api *client.Client) (*policyv1.RemoveBlockResponse, error) {
			return api.RemoveBlock(c.Context(), &policyv1.RemoveBlockRequest{Target: target, Reason: reason})
		}, func(*policyv1.RemoveBlockResponse) text.Page {
			return text.Pagef("Unblocked %s.", view.Target(target))
		})
	})
}

func blockedTargets(ctx context.Context, api *client.Client) (targets []*policyv1.Target) {
	list, _ := api.ListBlocks(ctx, &policyv1.ListBlocksRequest{})
	for _, block := range list.GetBlocks() {
		targets = append(targets, block.GetTarget())
	}
	return targets
}
