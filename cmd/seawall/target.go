package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// kindNames returns them in the order of their numbers, which start at 1.
func kindNames() (names []string) {
	for number := 1; number < len(policyv1.TargetKind_name); number++ {
		names = append(names, view.Kind(policyv1.TargetKind(number)))
	}
	return names
}

func parseKind(name string) (policyv1.TargetKind, error) {
	if name == "sa" {
		return policyv1.TargetKind_TARGET_KIND_SERVICE_ACCOUNT, nil
	}
	if i := slices.Index(kindNames(), name); i >= 0 {
		return policyv1.TargetKind(i + 1), nil
	}
	return 0, fmt.Errorf("the kind is %q, but must be one of %s", name, strings.Join(kindNames(), ", "))
}

func targetArguments(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return usageError(cmd, errors.New("give a kind and a name, as in: serviceaccount telemetry/agent"))
	}
	return nil
}

func parseTarget(args []string) (*policyv1.Target, error) {
	kind, err := parseKind(args[0])
	name := args[1]
	if kind == policyv1.TargetKind_TARGET_KIND_SERVICE_ACCOUNT {
		name = view.Workload(name) // as copied from a log
	}
	return &policyv1.Target{Kind: kind, Name: name}, err
}

// completeTarget offers the kinds, and then the names of that kind among the
// targets that list finds.
func (r *remote) completeTarget(list func(context.Context, *client.Client) []*policyv1.Target) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return kindNames(), cobra.ShellCompDirectiveNoFileComp
		}
		kind, err := parseKind(args[0])
		if err != nil || len(args) > 1 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return r.complete(cmd, func(ctx context.Context, api *client.Client) (names []string) {
			for _, target := range list(ctx, api) {
				if target.GetKind() == kind {
					names = append(names, target.GetName())
				}
			}
			return names
		})
	}
}
