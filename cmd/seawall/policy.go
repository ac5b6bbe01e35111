package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newPolicyCommand() *cobra.Command {
	return asGroup(&cobra.Command{
		Use:   "policy",
		Short: "Work with policies",
		Example: `  seawall policy get > policy.yaml
  seawall policy diff -f policy.yaml
  seawall policy apply -f policy.yaml --reason "pace the scraper"`,
	}, newValidateCommand(), newApplyCommand(), newDiffCommand(), newGetCommand(), newHistoryCommand(), newRollbackCommand())
}

func addFileFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVarP(file, "filename", "f", "", "policy `file` in YAML or JSON, or - for standard input (required)")
	// These fail only for an unknown flag.
	_ = cmd.MarkFlagRequired("filename")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

// readPolicy returns a valid policy, and its text in UTF-8 as the API needs it.
func readPolicy(file string, source io.Reader) (_ *policy.Policy, document string, _ error) {
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, "", err
		}
		defer opened.Close()
		source = opened
	}
	content, err := io.ReadAll(io.LimitReader(source, policy.MaxSize+1))
	if err != nil {
		return nil, "", err
	}
	decoded, err := policy.Decode(content)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", file, err)
	}
	return decoded, string(content), nil
}

// storedDocument gives revision 0 a text too, so that there is one to edit.
func storedDocument(revision *policyv1.Revision) string {
	if revision.GetDocument() == "" {
		return fmt.Sprintf("apiVersion: %s\nkind: %s\nrules: []\n", policy.APIVersion, policy.Kind)
	}
	return revision.GetDocument()
}

func decodeRevision(revision *policyv1.Revision) (*policy.Policy, error) {
	decoded, err := policy.Decode([]byte(storedDocument(revision)))
	if err != nil {
		return nil, fmt.Errorf("revision %d may be from another version of seawall: %w", revision.GetNumber(), err)
	}
	return decoded, nil
}

func (r *remote) completeRevision(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return r.complete(cmd, func(ctx context.Context, api *client.Client) (numbers []string) {
		list, _ := api.ListRevisions(ctx, &policyv1.ListRevisionsRequest{})
		for _, revision := range list.GetRevisions() {
			numbers = append(numbers, strconv.FormatUint(revision.GetNumber(), 10))
		}
		return numbers
	})
}

// revisionOptions are the flags of the commands that make a revision.
type revisionOptions struct {
	reason   string
	dryRun   bool
	expected uint64
}

func (o *revisionOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.reason, "reason", "", reasonUsage)
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "check it, and change nothing")
	cmd.Flags().Uint64Var(&o.expected, "if-revision", 0, "fail unless this `number` is the current revision")
}
