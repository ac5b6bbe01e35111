package suite

import (
	"context"
	"fmt"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

const (
	leastServedPercent = 99
	mostStormCPU       = 2
)

func mirrorStorm(ctx context.Context, l *scenario.MirrorLab) ([]section, error) {
	storms, err := l.Storms(ctx)
	if len(storms) == 0 {
		return nil, err
	}
	return []section{{
		title: "LIST storms through the mirror",
		method: fmt.Sprintf("%s agents each list all pods every %g s, for %g s, beside the probes. %s "+
			"Each variant runs once, through a cold seawall with `--mirror=auto`. Agents ask for JSON, accept gzip and retry as client-go does, but decode no objects. "+
			"In `rv0` they send `resourceVersion=0`, in `pages` they follow pages of 500, in `accounts` each has its own service account, "+
			"and in `own-node` each lists only its node's pods, every %g s. `no-gzip` has no targets, since it measures how many bytes the machine can move. "+
			"A LIST fails when its agent's next is due, but not before %g s. The apiserver's CPU in the last %g s of the storm is compared with "+
			"that in the %g s before it, when only the probes go through the same seawall. The other figures cover the whole storm.",
			report.Count(l.Nodes), l.Interval.Seconds(), l.StormFor.Seconds(), clusterOf(l),
			scenario.OwnNodeInterval.Seconds(), load.Timeout.Seconds(), l.StormFor.Seconds()/2, l.Baseline.Seconds()),
		rows: stormRows(storms),
	}}, err
}

// stormRows has a column for each variant, and one for the targets.
func stormRows(storms []scenario.MirroredStorm) (rows [][]string) {
	type storm = scenario.MirroredStorm
	judged := func(label, goal string, cell func(storm) (text string, met bool)) {
		cells, verdict := []string{label}, ""
		for _, s := range storms {
			text, met := cell(s)
			switch {
			case goal == "" || !s.Gzip:
			case !met:
				text, verdict = "**"+text+"**", ": **missed**"
			case verdict == "":
				verdict = ": met"
			}
			cells = append(cells, text)
		}
		rows = append(rows, append(cells, goal+verdict))
	}
	row := func(label string, cell func(storm) string) {
		judged(label, "", func(s storm) (string, bool) { return cell(s), true })
	}
	row("", func(s storm) string { return "`" + s.Variant + "`" })
	rows[0][len(storms)+1] = "Target"
	row("LISTs sent", func(s storm) string { return report.Count(s.Lists.Sent) })
	judged("LISTs served", fmt.Sprintf("at least %d%%", leastServedPercent), func(s storm) (string, bool) {
		// Rounded down, so that it never claims more than was measured.
		permille := 1000 * s.Lists.Served() / max(s.Lists.Sent, 1)
		return fmt.Sprintf("%g%%", float64(permille)/10), permille >= 10*leastServedPercent
	})
	row("LISTs served from memory", func(s storm) string { return report.Count(s.Mirrored) })
	row("LIST p50", func(s storm) string { return once(s.Lists.P50).format(milliseconds) })
	row("LIST p99", func(s storm) string { return once(s.Lists.P99).format(milliseconds) })
	judged("Probes failed", "none", func(s storm) (string, bool) { return report.Count(s.ProbesFailed), s.ProbesFailed == 0 })
	row("Node lease p99, before the storm", func(s storm) string { return once(s.QuietP99).format(milliseconds) })
	row("Node lease p99, in the storm", func(s storm) string { return once(s.P99).format(milliseconds) })
	row("Apiserver's cores, before the storm", func(s storm) string { return digits(s.QuietCores) })
	row("Apiserver's cores, late in the storm", func(s storm) string { return digits(s.LateCores) })
	judged("Apiserver's cores, ratio", fmt.Sprintf("at most %dx", mostStormCPU), func(s storm) (string, bool) {
		return once(s.LateCores / s.QuietCores).format(times), s.LateCores <= mostStormCPU*s.QuietCores
	})
	row("Reviews that reached the apiserver", func(s storm) string { return report.Count(s.Reviews) })
	row("Seawall's cores", func(s storm) string { return digits(s.SeawallCores) })
	row("The load generator's cores", func(s storm) string { return digits(s.GeneratorCores) })
	return rows
}
