package main

import (
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newBlockListCommand() *cobra.Command {
	return new(remote).attach(&cobra.Command{
		Use:   "list",
		Short: "List the blocks in force",
		Example: `  seawall block list
  seawall block list -o json | jq -r '.blocks[].target.name'`,
	}, func(c call) error {
		list, err := c.api.ListBlocks(c.Context(), &policyv1.ListBlocksRequest{})
		if err != nil {
			return err
		}
		return c.print(list, view.Blocks(list.GetBlocks(), time.Now()))
	})
}
