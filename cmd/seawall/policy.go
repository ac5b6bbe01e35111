package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/policy"
)

func newPolicyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Work with policies",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newValidateCommand())
	return cmd
}

func newValidateCommand() *cobra.Command {
	var file, output string
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check a policy file, with no running seawall",
		Example: `  seawall policy validate -f policy.yaml
  seawall policy validate -f - -o json < policy.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := readPolicy(file, cmd.InOrStdin())
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			return printAs(cmd.OutOrStdout(), output, p, fmt.Sprintf("%s is valid. Rules: %d\n", file, len(p.Rules)))
		},
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "policy `file` in YAML or JSON, or - for standard input (required)")
	_ = cmd.MarkFlagRequired("filename") // fails only for an unknown flag
	addOutputFlag(cmd, &output)
	return cmd
}

func readPolicy(file string, source io.Reader) (*policy.Policy, error) {
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		source = opened
	}
	text, err := io.ReadAll(io.LimitReader(source, policy.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return policy.Decode(text)
}
