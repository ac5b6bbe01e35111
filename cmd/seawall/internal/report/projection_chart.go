package report

import (
	"fmt"
	"strings"

	"seawall.dev/seawall/cmd/seawall/internal/view"
)

// A sizeChart has a line for each of the costliest workloads, of its cores against the cluster's size.
type sizeChart struct {
	Lines          []line
	Levels, Stamps []label
	// Storm is the height from which the costliest is one, or zero.
	Storm float64
}

type line struct{ Name, Class, Points string }

// Chart returns nil without a size to project to, or a workload worth a line.
func (p *Projection) Chart() *sizeChart { //nolint:revive // only the template calls it
	classes, notable := []string{"refused", "delayed", "cost", "forwarded", "memory"}, p.Notable()
	if notable = notable[:min(len(notable), len(classes))]; p.AtNodes == 0 || len(notable) == 0 {
		return nil
	}
	const steps, stamps = 60, 5
	c, widest, top := new(sizeChart), float64(max(p.AtNodes, p.Nodes)), 0.0
	for _, g := range notable {
		top = max(top, roundUp(g.model.coresAt(widest)))
	}
	x := func(part float64) float64 { return tenths(plotLeft + part*(plotRight-plotLeft)) }
	y := func(cores float64) float64 { return tenths(plotBottom - cores/top*(plotBottom-plotTop)) }
	for i, g := range notable {
		var points []string
		for step := range steps + 1 {
			part := float64(step) / steps
			points = append(points, fmt.Sprint(x(part), ",", y(g.model.coresAt(part*widest))))
		}
		c.Lines = append(c.Lines, line{view.Workload(g.Workload) + ", " + g.Shape, classes[i], strings.Join(points, " ")})
	}
	if from := notable[0].model.stormCores; from > 0 && from <= top {
		c.Storm = y(from)
	}
	for _, level := range []float64{0, top / 2, top} {
		c.Levels = append(c.Levels, label{y(level), view.Figure(level)})
	}
	for i := range stamps + 1 {
		part := float64(i) / stamps
		c.Stamps = append(c.Stamps, label{x(part), fmt.Sprintf("%.0f", part*widest)})
	}
	return c
}
