package main

import (
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newHistoryCommand() *cobra.Command {
	return new(remote).attach(&cobra.Command{
		Use:   "history",
		Short: "List the policy's revisions; the last is in force",
		Example: `  seawall policy history
  seawall policy history -o json | jq -r '.revisions[-1].number'`,
	}, func(c call) error {
		list, err := c.api.ListRevisions(c.Context(), &policyv1.ListRevisionsRequest{})
		if err != nil {
			return err
		}
		return c.print(list, view.Revisions(list.GetRevisions(), time.Now()))
	})
}
