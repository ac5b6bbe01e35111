// Seawall is a proxy that keeps kube-apiserver usable when its clients turn on it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/text"
)

func main() {
	silenceGlobalKlog()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, newRootCommand()))
}

// execute runs the command line, reports its failure and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errPoliciesDiffer):
		return 1
	}
	root.PrintErrln("seawall:", text.Lines(err.Error()))
	if errors.Is(err, errFound) {
		return 3
	}
	if cmd.Name() == "diff" { // its exit code 1 means that the policies differ
		return 2
	}
	return 1
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "seawall",
		Short:         "Keep kube-apiserver usable when its clients turn on it",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		newServeCommand(), newTopCommand(), newReportCommand(), newReplayCommand(), newBlockCommand(), newUnblockCommand(), newLockdownCommand(), newExplainCommand(),
		newModeCommand(), newPolicyCommand(), newCacheCommand(), newAuditCommand(), newEventsCommand(), newDoctorCommand(), newVersionCommand(),
	)
	// Left alone, cobra's own two commands succeed on a word that they do not know.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			asGroup(cmd)
		case "help":
			cmd.Args = knownTopic
		}
	}
	return root
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
}

// asGroup makes cmd a mere parent of subcommands, which fails on an unknown one.
func asGroup(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.Args = noArguments
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(subcommands...)
	return cmd
}

func noArguments(cmd *cobra.Command, args []string) error {
	if err := cobra.NoArgs(cmd, args); err != nil {
		return usageError(cmd, err)
	}
	return nil
}

func knownTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err != nil {
		return err
	}
	if !topic.HasSubCommands() {
		return nil
	}
	return noArguments(topic, rest)
}
