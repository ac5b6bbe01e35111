package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

const (
	// ownNodeInterval is between an agent's LISTs of its own node's pods.
	ownNodeInterval = time.Second

	leastServedPercent = 99
	mostStormCPU       = 2
)

// A mirroredStorm is one variant of the LIST storm through the mirror.
type mirroredStorm struct {
	*trial
	variant variant
	lists   load.Summary
	// The apiserver's cores are those of the probes alone, and of the storm's second half.
	quietCores, lateCores float64
}

func (m *mirrorLab) storms(ctx context.Context) (_ []report.Section, err error) {
	var storms []mirroredStorm
	for _, v := range variantsNamed(mirrorVariants, m.Variants) {
		storm, stormErr := onRoute(ctx, m.lab, mirrorPlan, func(via *route) (mirroredStorm, error) { return m.storm(ctx, via, v) })
		if stormErr != nil {
			err = fmt.Errorf("variant %s: %w", v.name, stormErr)
			break
		}
		storms = append(storms, storm)
	}
	if len(storms) == 0 {
		return nil, err
	}
	return []report.Section{{
		Title: "LIST storms through the mirror",
		Method: fmt.Sprintf("%s agents each list all pods every %g s, for %g s, beside the probes. %s "+
			"Each variant runs once, through a cold seawall with `--mirror=auto`. Agents ask for JSON, accept gzip and retry as client-go does, but decode no objects. "+
			"In `rv0` they send `resourceVersion=0`, in `pages` they follow pages of 500, in `accounts` each has its own service account, "+
			"and in `own-node` each lists only its node's pods, every %g s. `no-gzip` has no targets, since it measures how many bytes the machine can move. "+
			"A LIST fails when its agent's next is due, but not before %g s. The apiserver's CPU in the last %g s of the storm is compared with "+
			"that in the %g s before it, when only the probes go through the same seawall. The other figures cover the whole storm.",
			report.Count(m.Nodes), m.Interval.Seconds(), m.StormFor.Seconds(), m.describeCluster(),
			ownNodeInterval.Seconds(), load.Timeout.Seconds(), m.StormFor.Seconds()/2, m.Baseline.Seconds()),
		Table: variantsTable(storms),
	}}, err
}

func (m *mirrorLab) storm(ctx context.Context, via *route, v variant) (mirroredStorm, error) {
	s := ListStorm{Setup: m.Setup, Interval: m.Interval, Duration: m.StormFor}
	if v.ownNode {
		s.Interval = ownNodeInterval
	}
	result, d, apiserver := mirroredStorm{variant: v}, s.storm(v), m.lab.cp.APIServers[0].Meter
	var meters errgroup.Group
	measure := func(cores *float64, after, length time.Duration) {
		meters.Go(func() (err error) {
			pause(ctx, after)
			*cores, err = coresFor(ctx, apiserver, length)
			return err
		})
	}
	send := d.send
	d.prepare = func(context.Context, *stage) error {
		measure(&result.quietCores, 0, s.Baseline)
		return nil
	}
	d.send = func(ctx context.Context, st *stage) {
		measure(&result.lateCores, s.Duration/2, s.Duration/2)
		send(ctx, st)
	}
	t, err := m.lab.runTrial(ctx, via, d)
	if err := errors.Join(err, meters.Wait()); err != nil {
		return mirroredStorm{}, err
	}
	result.trial, result.lists = t, t.requests.Summary()
	return result, nil
}

// variantsTable has a column for each variant, and one for the targets.
func variantsTable(storms []mirroredStorm) *report.Table {
	table := new(report.Table)
	judged := func(label, goal string, cell func(mirroredStorm) (text string, met bool)) {
		var cells []string
		var verdict string
		for _, s := range storms {
			text, met := cell(s)
			switch {
			case goal == "" || !s.variant.list.Gzip:
			case !met:
				text, verdict = "**"+text+"**", ": **missed**"
				table.Missed = append(table.Missed, label+", "+s.variant.name)
			case verdict == "":
				verdict = ": met"
			}
			cells = append(cells, text)
		}
		table.Row(label, append(cells, goal+verdict)...)
	}
	row := func(label string, cell func(mirroredStorm) string) {
		judged(label, "", func(s mirroredStorm) (string, bool) { return cell(s), true })
	}
	milliseconds := func(d time.Duration) string { return report.Once(d).Format(report.Milliseconds) }
	row("", func(s mirroredStorm) string { return "`" + s.variant.name + "`" })
	table.Rows[0][len(storms)+1] = "Target"
	row("LISTs sent", func(s mirroredStorm) string { return report.Count(s.lists.Sent) })
	judged("LISTs served", fmt.Sprintf("at least %d%%", leastServedPercent), func(s mirroredStorm) (string, bool) {
		// Rounded down, so that it never claims more than was measured.
		permille := 1000 * s.lists.Served() / max(s.lists.Sent, 1)
		return fmt.Sprintf("%g%%", float64(permille)/10), permille >= 10*leastServedPercent
	})
	row("LISTs served from memory", func(s mirroredStorm) string { return report.Count(int(s.downloads.mirrored.Load())) })
	row("LIST p50", func(s mirroredStorm) string { return milliseconds(s.lists.P50) })
	row("LIST p99", func(s mirroredStorm) string { return milliseconds(s.lists.P99) })
	judged(probesFailed.name, "none", func(s mirroredStorm) (string, bool) {
		return report.Digits(probesFailed.of(s.trial)), probesFailed.of(s.trial) == 0
	})
	row("Node lease p99, before the storm", func(s mirroredStorm) string { return milliseconds(s.quiet[0].P99) })
	row("Node lease p99, in the storm", func(s mirroredStorm) string { return milliseconds(s.disturbed[0].P99) })
	row("Apiserver's cores, before the storm", func(s mirroredStorm) string { return report.Digits(s.quietCores) })
	row("Apiserver's cores, late in the storm", func(s mirroredStorm) string { return report.Digits(s.lateCores) })
	judged("Apiserver's cores, ratio", fmt.Sprintf("at most %dx", mostStormCPU), func(s mirroredStorm) (string, bool) {
		return report.Once(s.lateCores / s.quietCores).Format(report.Times), s.lateCores <= mostStormCPU*s.quietCores
	})
	row("Reviews that reached the apiserver", func(s mirroredStorm) string { return report.Count(s.reviews) })
	row("Seawall's cores", func(s mirroredStorm) string { return report.Digits(s.cores(s.seawallCPU)) })
	row("The load generator's cores", func(s mirroredStorm) string { return report.Digits(s.cores(s.generatorCPU)) })
	return table
}
