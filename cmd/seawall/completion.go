package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
)

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails only for an unknown flag
}

// A lookup asks seawall for completions. If that fails, there are none.
type lookup func(context.Context, *client.Client) []string

func (r *remote) complete(cmd *cobra.Command, look lookup) ([]cobra.Completion, cobra.ShellCompDirective) {
	api, err := r.connect()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer api.Close()
	// Keep it short: the shell waits for the answer.
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	words := slices.DeleteFunc(look(ctx, api), isUnsafeWord)
	slices.Sort(words)
	return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
}

// isUnsafeWord reports whether a name would act on the terminal, or on a shell
// that inserts completions unquoted, as bash does.
func isUnsafeWord(word string) bool {
	return strings.ContainsFunc(word, text.IsHidden) || strings.ContainsAny(word, "$`\\\"';&|<>(){}!")
}
