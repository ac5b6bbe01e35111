package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/text"
)

func newValidateCommand() *cobra.Command {
	var file string
	var output format
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check a policy file, with no running seawall",
		Example: `  seawall policy validate -f policy.yaml
  seawall policy validate -f - -o json < policy.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			decoded, _, err := readPolicy(file, cmd.InOrStdin())
			if err != nil {
				return err
			}
			var plain text.Page
			plain.Addf("%s is valid. Rules: %d", file, len(decoded.Rules))
			return printAs(cmd.OutOrStdout(), output, decoded, plain.String())
		},
	}
	addFileFlag(cmd, &file)
	addOutputFlag(cmd, &output)
	return cmd
}
