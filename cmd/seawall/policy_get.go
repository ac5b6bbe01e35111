package main

import (
	"io"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/screen"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newGetCommand() *cobra.Command {
	var r remote
	var number uint64
	cmd := &cobra.Command{
		Use:   "get",
		Short: "Print the policy",
		Long:  "Print the policy as it was given, comments included. With --output, print it as seawall reads it.",
		Example: `  seawall policy get > policy.yaml
  seawall policy get --revision 4 -o json`,
	}
	cmd.Flags().Uint64Var(&number, "revision", 0, "`number` of the revision (default: the current one)")
	completeFlag(cmd, "revision", r.completeRevision)
	return r.attach(cmd, func(c call) error {
		stored, err := c.api.GetPolicy(c.Context(), &policyv1.GetPolicyRequest{Revision: c.given("revision", number)})
		if err != nil {
			return err
		}
		out := c.OutOrStdout()
		if c.output != plainFormat {
			decoded, err := decodeRevision(stored.GetRevision())
			if err != nil {
				return err
			}
			return printAs(out, c.output, decoded, "")
		}
		// A file gets the exact text, so that it can be applied again.
		document := stored.GetRevision().GetDocument()
		if _, ok := screen.Terminal(out); ok {
			document = text.Lines(document)
		}
		_, err = io.WriteString(out, document)
		return err
	})
}
