package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newAuditCommand() *cobra.Command {
	return new(remote).attach(&cobra.Command{
		Use:   "audit",
		Short: "List who changed what, when and why",
		Example: `  seawall audit
  seawall audit -o json | jq '.changes[-1]'`,
	}, func(c call) error {
		list, err := c.api.ListChanges(c.Context(), &policyv1.ListChangesRequest{})
		if err != nil {
			return err
		}
		return c.print(list, view.Changes(list.GetChanges()))
	})
}
