package main

import (
	"io"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/encode"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newEventsCommand() *cobra.Command {
	var since sinceFlag
	var once bool
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Follow changes, storms and upstream health until Ctrl-C",
		Example: `  seawall events
  seawall events --since 2h --once

  # One JSON object a line
  seawall events -o json | jq 'select(.stormStarted)'`,
	}
	cmd.Flags().Var(&since, "since", "first print the events of so long, up to 7d")
	cmd.Flags().BoolVar(&once, "once", false, "print only past events, of 24h unless --since is given, and exit")
	r := new(remote)
	r.useHistoryTimeout(cmd, "once")
	return r.attach(cmd, func(c call) error {
		show := func(event *policyv1.WatchEventsResponse) error {
			record, err := formatEvent(c.output, event)
			if err == nil {
				_, err = io.WriteString(c.OutOrStdout(), record)
			}
			return err
		}
		if !once {
			return c.api.Follow(c.Context(), &policyv1.WatchEventsRequest{Since: since.message()}, show)
		}
		past, err := c.api.GetHistory(c.Context(), &policyv1.GetHistoryRequest{Since: since.message()})
		for _, event := range past.GetHistory().GetEvents() {
			if err == nil {
				err = show(event)
			}
		}
		return err
	})
}

func formatEvent(output format, event *policyv1.WatchEventsResponse) (string, error) {
	if output == plainFormat {
		return view.Event(event).String(), nil
	}
	document, err := messageEncoding.Marshal(event)
	if err != nil {
		return "", err
	}
	if output == jsonFormat {
		return encode.JSONLine(document)
	}
	record, err := encode.YAML(document)
	return "---\n" + record, err
}
