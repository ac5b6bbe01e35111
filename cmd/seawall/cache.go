package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const flushExample = `  seawall cache flush --reason "revoked a leaked token"`

func newCacheCommand() *cobra.Command {
	return asGroup(&cobra.Command{Use: "cache", Short: "Work with the review cache", Example: flushExample}, newCacheFlushCommand())
}

func newCacheFlushCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "flush",
		Short:   "Forget every cached review, so that a revocation holds at once",
		Example: flushExample,
	}
	cmd.Flags().StringVar(&reason, "reason", "", reasonUsage)
	return new(remote).attach(cmd, func(c call) error {
		flushed, err := c.api.FlushCache(c.Context(), &policyv1.FlushCacheRequest{Reason: reason})
		if err != nil {
			return err
		}
		return c.print(flushed, text.Page{"Flushed the review cache."})
	})
}
