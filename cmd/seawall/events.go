package main

import (
	"io"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/encode"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func newEventsCommand() *cobra.Command {
	return new(remote).attach(&cobra.Command{
		Use:   "events",
		Short: "Follow changes, storms and upstream health until Ctrl-C",
		Example: `  seawall events

  # One JSON object a line
  seawall events -o json | jq 'select(.stormStarted)'`,
	}, func(c call) error {
		return c.api.Follow(c.Context(), func(event *policyv1.WatchEventsResponse) error {
			record, err := formatEvent(c.output, event)
			if err == nil {
				_, err = io.WriteString(c.OutOrStdout(), record)
			}
			return err
		})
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
