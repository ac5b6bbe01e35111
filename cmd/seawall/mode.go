package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const modeLasts = `

It takes effect at once on every replica. It outlasts a restart, unless the
replica's --observe flag has changed since its last start.`

func newEnforceCommand() *cobra.Command {
	return setsMode(policyv1.Mode_MODE_ENFORCE, "Seawall enforces. Undo that with 'seawall observe'.", &cobra.Command{
		Use:     "enforce",
		Short:   "Stop observing, and pace and refuse requests",
		Long:    "Stop observing: pace and refuse requests, and answer from memory." + modeLasts,
		Example: `  seawall enforce --reason "the agents are storming"`,
	})
}

func newObserveCommand() *cobra.Command {
	return setsMode(policyv1.Mode_MODE_OBSERVE, "Seawall observes, and enforces only blocks and lockdown. Undo that with 'seawall enforce'.", &cobra.Command{
		Use:     "observe",
		Short:   "Only report what seawall would do",
		Long:    "Only report what seawall would do. Blocks and the lockdown still hold." + modeLasts,
		Example: `  seawall observe --reason "ruling seawall out"`,
	})
}

func setsMode(mode policyv1.Mode, done string, cmd *cobra.Command) *cobra.Command {
	request := &policyv1.SetModeRequest{Mode: mode}
	cmd.Flags().StringVar(&request.Reason, "reason", "", reasonUsage)
	return new(remote).attach(cmd, func(c call) error {
		return changeAllReplicas(c,
			func(api *client.Client) (*policyv1.SetModeResponse, error) { return api.SetMode(c.Context(), request) },
			func(*policyv1.SetModeResponse) text.Page { return text.Page{done} })
	})
}
