package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/internal/policyfile"
	"seawall.dev/seawall/policy"
)

// policyFiles are the flags that name a policy's files.
type policyFiles struct {
	paths     []string
	recursive bool
}

func (f *policyFiles) addFlags(cmd *cobra.Command, purpose string) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "`file` or folder "+purpose+", or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "read the folders within a folder, which are otherwise an error")
	_ = cmd.MarkFlagFilename("filename", policyfile.Extensions...) // fails only for an unknown flag
}

func (f *policyFiles) addRequiredFlags(cmd *cobra.Command) {
	f.addFlags(cmd, "with the policy (required)")
	_ = cmd.MarkFlagRequired("filename") // fails only for an unknown flag
}

func (f *policyFiles) String() string { return strings.Join(f.paths, " + ") }

// read returns a valid policy, and its text as one document.
func (f *policyFiles) read(stdin io.Reader) (_ *policy.Policy, document string, _ error) {
	sources, err := policyfile.Reader{Recursive: f.recursive, Stdin: stdin}.Read(f.paths...)
	if err != nil {
		return nil, "", err
	}
	return policy.Join(sources...)
}
