package main

import (
	"errors"
	"fmt"
	"strings"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const reasonUsage = "why, for the record"

var dryRunNote = text.Page{"Dry run: nothing was changed."}

// refusalReason returns the reason for a block or a lockdown. A dry run needs none.
func refusalReason(reason string, dryRun bool) (string, error) {
	switch {
	case strings.TrimSpace(reason) != "":
		return reason, nil
	case dryRun:
		return "dry run", nil
	default:
		return "", errors.New("--reason is required; refused clients are shown it")
	}
}

// preview shows whom a block or a lockdown hits. Warnings go to standard error, so that they
// are seen with --output too.
func (c call) preview(impact *policyv1.Impact, hintIfNobody string) {
	if c.output == plainFormat {
		fmt.Fprint(c.OutOrStdout(), view.Impact(impact))
	}
	if len(impact.GetHits()) == 0 {
		c.PrintErrln("Warning: this hits nobody seen in the last minute.", hintIfNobody)
	}
}
