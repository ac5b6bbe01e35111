package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

func addOutputFlag(cmd *cobra.Command, format *string) {
	cmd.Flags().StringVarP(format, "output", "o", "", "print the result as json or yaml")
	// It fails only for an unknown flag.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

// printAs prints result in the format of --output, or else plain.
func printAs[T any](out io.Writer, format string, result *T, plain string) (err error) {
	text := []byte(plain)
	switch format {
	case "":
	case "json":
		text, err = json.MarshalIndent(result, "", "  ")
		text = append(text, '\n')
	case "yaml":
		text, err = yaml.Marshal(result)
	default:
		err = fmt.Errorf("--output is %q, but must be json or yaml", format)
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}
