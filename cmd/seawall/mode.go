package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newModeCommand() *cobra.Command {
	return asGroup(&cobra.Command{
		Use:   "mode",
		Short: "Go from observing to enforcing, or back, without a restart",
		Long: `Go from observing to enforcing, or back, without a restart.

The mode holds on every replica, and overrides --observe, also after a restart,
until 'seawall mode default'. Blocks and the lockdown hold in every mode.`,
		Example: `  seawall mode enforce --reason "the agents are storming"`,
	},
		newSetModeCommand("enforce", policyv1.Mode_MODE_ENFORCE, "Pace and refuse requests, and answer from memory", "Seawall enforces, whatever --observe says."),
		newSetModeCommand("observe", policyv1.Mode_MODE_OBSERVE, "Only report what seawall would do", "Seawall only observes, whatever --observe says. Blocks and the lockdown still hold."),
		newSetModeCommand("default", policyv1.Mode_MODE_DEFAULT, "Have each replica go by its --observe again", "Each replica goes by its --observe."),
	)
}

func newSetModeCommand(name string, mode policyv1.Mode, short, done string) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Example: "  seawall mode " + name + ` --reason "agreed with the platform team"`}
	request := &policyv1.SetModeRequest{Mode: mode}
	cmd.Flags().StringVar(&request.Reason, "reason", "", reasonUsage)
	return new(remote).attach(cmd, func(c call) error {
		return changeAllReplicas(c,
			func(api *client.Client) (*policyv1.SetModeResponse, error) { return api.SetMode(c.Context(), request) },
			func(*policyv1.SetModeResponse) text.Page { return text.Pagef("%s", done) })
	})
}
