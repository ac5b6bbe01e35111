package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	"seawall.dev/seawall/internal/policycheck"
	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy"
)

// validateTimeout is short, because validate can do without an answer.
const validateTimeout = 2 * time.Second

type validateOptions struct {
	remote          remote
	files           policyFiles
	strict, offline bool
}

func newValidateCommand() *cobra.Command {
	o := &validateOptions{remote: remote{config: client.Config{Timeout: validateTimeout}}}
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check a policy, with or without a running seawall",
		Long: `Check a policy, and warn of rules that can never act, that miss another way to do
the same thing, or that could stop the cluster.

If a seawall answers, it goes by that cluster's resources and identities, and
otherwise by the built-in ones.`,
		Example: `  seawall policy validate -f policy.yaml
  seawall policy validate -f policies/ --strict --offline
  seawall policy validate -f - -o json < policy.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.files.addRequiredFlags(cmd)
	cmd.Flags().BoolVar(&o.strict, "strict", false, "fail if there is a warning")
	cmd.Flags().BoolVar(&o.offline, "offline", false, "do not ask a running seawall")
	o.remote.addFlags(cmd)
	return cmd
}

func (o *validateOptions) run(cmd *cobra.Command) error {
	decoded, document, err := o.files.read(cmd.InOrStdin())
	if err != nil {
		return err
	}
	preview := o.vet(cmd, decoded, document)
	warnings := append(view.Warnings(preview.GetHarms()), view.Warnings(preview.GetWarnings())...)
	cmd.PrintErr(warnings)
	if o.strict && len(warnings) > 0 {
		return fmt.Errorf("%s fails --strict. Warnings: %d", &o.files, len(warnings))
	}
	plain := text.Pagef("%s is valid. Rules: %d", &o.files, len(decoded.Rules))
	return printAs(cmd.OutOrStdout(), o.remote.output.format, decoded, plain.String())
}

func (o *validateOptions) vet(cmd *cobra.Command, decoded *policy.Policy, document string) *policyv1.Preview {
	if !o.offline {
		preview, err := o.ask(cmd.Context(), document)
		if err == nil {
			return preview
		}
		// Without --server, there is usually no seawall to ask, so the failure needs no note.
		if o.remote.config.Server != "" || os.Getenv("SEAWALL_SERVER") != "" {
			cmd.PrintErrln("Note: going by the built-in resources and identities:", text.Lines(err.Error()))
		}
	}
	cluster := policycheck.Cluster{ControlPlaneUsers: proxy.DefaultConfig().ControlPlaneUsers}
	return cluster.Vet(nil, decoded)
}

func (o *validateOptions) ask(ctx context.Context, document string) (*policyv1.Preview, error) {
	api, err := o.remote.connect()
	if err != nil {
		return nil, err
	}
	defer api.Close()
	response, err := api.PreviewPolicy(ctx, &policyv1.PreviewPolicyRequest{Document: document})
	return response.GetPreview(), err
}
