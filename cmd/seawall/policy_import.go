package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/apf"
	"seawall.dev/seawall/cmd/seawall/internal/encode"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/internal/policyfile"
)

func newImportCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "import -f FLOWSCHEMAS",
		Short: "Turn FlowSchemas and their priority levels into a policy",
		Long: `Print a policy that gives callers the priorities that your FlowSchemas give them.
Kubernetes' own are skipped, since seawall's levels stand for them. A limited priority level
of your own moves nobody up or down, whatever its shares. Comments at the top say what each
priority level became, and what has no equivalent. It applies nothing.`,
		Example: `  kubectl get flowschemas,prioritylevelconfigurations -o yaml > apf.yaml
  seawall policy import -f apf.yaml > policy.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return importPolicy(cmd, files) },
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "`file` with FlowSchemas and PriorityLevelConfigurations, or - for standard input; may be repeated (required)")
	_ = cmd.MarkFlagRequired("filename") // fails only for an unknown flag
	return cmd
}

func importPolicy(cmd *cobra.Command, files []string) error {
	var objects apf.Objects
	for _, file := range files {
		content, err := policyfile.Reader{Stdin: cmd.InOrStdin()}.ReadAtMost(file, apf.MaxSize+1)
		if err != nil {
			return err
		}
		if err := objects.Add(content); err != nil {
			if file == "-" {
				file = "standard input"
			}
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	imported, err := objects.Import()
	if err != nil {
		return err
	}
	var comments text.Page
	for _, section := range []struct {
		title string
		lines []string
	}{{"Priority levels:", imported.Levels}, {"No equivalent:", imported.Lost}} {
		if len(section.lines) > 0 {
			comments.Addf("# %s", section.title)
		}
		for _, line := range section.lines {
			comments.Addf("# - %s", line)
		}
	}
	document, err := json.Marshal(imported.Policy)
	if err != nil {
		return err
	}
	body, err := encode.CompactYAML(document)
	if err != nil {
		return err
	}
	cmd.PrintErrf("Rules: %d. Kubernetes' defaults skipped: %d. Things with no equivalent, listed at the top: %d.\n", len(imported.Policy.Rules), imported.Defaults, len(imported.Lost))
	_, err = io.WriteString(cmd.OutOrStdout(), comments.String()+body)
	return err
}
