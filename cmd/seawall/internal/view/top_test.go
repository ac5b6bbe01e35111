package view

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestTopFitsAndKeepsTheOffenderWhole(t *testing.T) {
	namespace, name := strings.Repeat("n", 63), strings.Repeat("a", 40)
	report := &policyv1.TopResponse{
		Usage:    []*policyv1.Usage{{Workload: "system:serviceaccount:" + namespace + ":" + name, Shape: "list pods"}},
		Lockdown: &policyv1.Lockdown{State: policyv1.LockdownState_LOCKDOWN_STATE_ON},
	}
	for i := range 50 {
		report.Usage = append(report.Usage, &policyv1.Usage{Workload: fmt.Sprint("利用者\x1b", i), Shape: strings.Repeat("形", 80)})
		report.Storms = append(report.Storms, &policyv1.Storm{Shape: strings.Repeat("形", 80)})
		report.Upstreams = append(report.Upstreams, &policyv1.Upstream{Ready: i != 49})
		report.Blocks = append(report.Blocks, new(policyv1.Block))
	}
	top := Top{Report: report, Err: errors.New("nothing is\x1b listening")}
	for _, size := range [][2]int{{1, 1}, {20, 5}, {60, 24}, {80, 24}, {140, 40}, {250, 70}} {
		width, height := size[0], size[1]
		page := top.Layout(width, height)
		if len(page) > height {
			t.Errorf("%v: %d lines", size, len(page))
		}
		for _, line := range page {
			if text.Width(line) > width || strings.ContainsFunc(line, text.IsHidden) {
				t.Errorf("%v: line %q", size, line)
			}
		}
		for _, want := range []string{namespace + "/" + name, "list pods", "NOT READY", "LOCKDOWN", "of 50)"} {
			if height >= 24 && !strings.Contains(strings.Join(page, ""), want) {
				t.Errorf("%v lacks %q:\n%s", size, want, page)
			}
		}
	}
}

func TestFigure(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.001: "<0.01", 0.5: "0.50", 9.999: "10.0", 145.2: "145", 999.9: "1.00k", 20e6: "20.0M", 1e30: "999E",
	} {
		if got := Figure(value); got != want {
			t.Errorf("Figure(%v) = %q, want %q", value, got, want)
		}
	}
}
