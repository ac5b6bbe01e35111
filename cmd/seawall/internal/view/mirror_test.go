package view

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type results = []*policyv1.MirrorResult

func TestMirroredCell(t *testing.T) {
	for want, given := range map[string]results{
		"":             nil,
		"100%":         {{Result: "served", Watches: 3}, {Result: "no-copy", RequestsPerSecond: 9}},
		"  0% format":  {{Result: "format", RequestsPerSecond: 1}},
		" 50% no-copy": {{Result: "served", RequestsPerSecond: 4}, {Result: "alone", RequestsPerSecond: 1}, {Result: "no-copy", RequestsPerSecond: 3}},
		" 99% alone":   {{Result: "served", Watches: 5000}, {Result: "alone", Watches: 1}},
		"  1% alone":   {{Result: "served", Watches: 1}, {Result: "alone", Watches: 5000}},
	} {
		if got := mirroredCell(&policyv1.Usage{MirrorResults: given}); got != want {
			t.Errorf("%v: got %q, want %q", given, got, want)
		}
	}
}

func TestTopShowsTheMirrorOnlyIfThereIsOne(t *testing.T) {
	report := &policyv1.TopResponse{Usage: []*policyv1.Usage{{Workload: "agent", Shape: "list pods"}}}
	if page := (Top{Report: report}).Layout(Unbounded, Unbounded).String(); strings.Contains(strings.ToLower(page), "mirror") {
		t.Errorf("with the mirror off:\n%s", page)
	}

	open := &policyv1.MirrorCopy{Resource: "pods", Version: "v1", Encoding: "json", State: "open", Objects: 5000, Bytes: 21e6, Lag: durationpb.New(1234 * time.Millisecond), Watches: 1}
	report.Usage[0].MirrorResults = results{{Result: "served", RequestsPerSecond: 3}, {Result: "alone", Meaning: "forwarded: it is quicker", RequestsPerSecond: 1}}
	report.Mirrors = []*policyv1.Mirror{
		{Replica: "a", ReservedBytes: 30e6, LimitBytes: 100e6, Copies: []*policyv1.MirrorCopy{open}},
		{Replica: "b", Copies: []*policyv1.MirrorCopy{{Resource: "nodes", State: "idle"}, {Resource: "jobs", State: "forbidden", Problem: "no\x1b[2J\n"}}},
	}
	for _, size := range [][2]int{{80, 24}, {140, 40}, {Unbounded, Unbounded}} {
		page := Top{Report: report}.Layout(size[0], size[1])
		for _, line := range page {
			if text.Width(line) > size[0] || strings.ContainsFunc(line, text.IsHidden) {
				t.Errorf("%v: line %q", size, line)
			}
		}
		for _, want := range []string{
			"a  30.0M of 100M bytes reserved", `b  jobs  forbidden: no\x1b[2J\n`, "a  pods v1 json  open, 5000 objects, 21.0M bytes, lag 1.2s, 1 watch",
			"MIRRORED", "75% alone", "list pods", "alone  forwarded: it is quicker",
		} {
			if !strings.Contains(page.String(), want) {
				t.Errorf("%v lacks %q:\n%s", size, want, page)
			}
		}
	}
}
