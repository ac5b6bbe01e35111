package main

import (
	"errors"
	"fmt"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

var errPoliciesDiffer = errors.New("the policies differ")

type difference struct {
	// Revision is a string in JSON, as the API's own revisions are.
	Revision uint64 `json:"revision,string"`
	Changed  bool   `json:"changed"`
	Diff     string `json:"diff"`
}

func newDiffCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what applying a file would change",
		Long: `Show what applying a file would change. Comments and layout do not count.

The exit code is 0 if the policies are the same, 1 if they differ, and 2 on an error.`,
		Example: `  seawall policy diff -f policy.yaml`,
	}
	addFileFlag(cmd, &file)
	return new(remote).attach(cmd, func(c call) error {
		proposed, _, err := readPolicy(file, c.InOrStdin())
		if err != nil {
			return err
		}
		stored, err := c.api.GetPolicy(c.Context(), &policyv1.GetPolicyRequest{})
		if err != nil {
			return err
		}
		result, err := compare(stored.GetRevision(), proposed, file)
		if err == nil {
			err = printAs(c.OutOrStdout(), c.output, result, result.Diff)
		}
		if err == nil && result.Changed {
			return errPoliciesDiffer
		}
		return err
	})
}

func compare(revision *policyv1.Revision, proposed *policy.Policy, file string) (difference, error) {
	current, err := decodeRevision(revision)
	if err != nil {
		return difference{}, err
	}
	before, beforeErr := marshal(yamlFormat, current)
	after, afterErr := marshal(yamlFormat, proposed)
	diff := udiff.Unified(fmt.Sprintf("revision %d", revision.GetNumber()), text.Line(file), before, after)
	return difference{Revision: revision.GetNumber(), Changed: diff != "", Diff: diff}, errors.Join(beforeErr, afterErr)
}
