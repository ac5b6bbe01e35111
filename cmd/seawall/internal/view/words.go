// Package view puts the policy API's messages into words and tables.
package view

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const observingNote = "Seawall only observes, so this is counted but not enforced."

// Workload returns a workload's name as block takes it: NAMESPACE/NAME for a
// service account.
func Workload(name string) string {
	if account, ok := strings.CutPrefix(name, "system:serviceaccount:"); ok && strings.Count(account, ":") == 1 {
		return strings.Replace(account, ":", "/", 1)
	}
	return name
}

// Kind returns the command line's word for kind.
func Kind(kind policyv1.TargetKind) string {
	if kind == policyv1.TargetKind_TARGET_KIND_SERVICE_ACCOUNT {
		return "serviceaccount"
	}
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(kind.String(), "TARGET_KIND_")), "_", "-")
}

// Target returns a target as block takes it.
func Target(target *policyv1.Target) string { return Kind(target.GetKind()) + " " + target.GetName() }

// Count puts a number before its noun.
func Count[N int | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func whole[N uint32 | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

// Figure fits a rate into five columns.
func Figure(value float64) string {
	switch {
	case value == 0:
		return "0"
	case value < 0.005:
		return "<0.01"
	case value < 9.995:
		return fmt.Sprintf("%.2f", value)
	case value < 99.95:
		return fmt.Sprintf("%.1f", value)
	case value < 999.5:
		return fmt.Sprintf("%.0f", value)
	}
	prefixes := "kMGTPE"
	for value /= 1000; value >= 999.5 && len(prefixes) > 1; value /= 1000 {
		prefixes = prefixes[1:]
	}
	return Figure(min(value, 999)) + prefixes[:1]
}

func moment(t *timestamppb.Timestamp) string {
	if t == nil {
		return "-"
	}
	return t.AsTime().Format(time.RFC3339)
}

func timeLeft(until *timestamppb.Timestamp, now time.Time) string {
	return max(0, until.AsTime().Sub(now)).Round(time.Second).String()
}

func withReason(statement, reason string) string {
	if reason == "" {
		return statement
	}
	return statement + ": " + reason
}
