package view

import (
	"fmt"
	"strings"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	stormMark       = "! "
	figuresFormat   = "%6s %7s %7s %5s %7s %7s"
	observingFormat = "%6s %7s %7s %5s %6s %7s %7s"
	// From this width on, a name, its figures and a shape share one line.
	wide = 140
)

// A figureColumns is the figures that a table has.
type figureColumns struct {
	// observing shows what would be delayed and refused, in place of what was refused.
	observing bool
}

func (c figureColumns) header() string {
	if c.observing {
		return fmt.Sprintf(observingFormat, "COST", "CLIENTS", "WATCHES", "REQ/S", "~DELAY", "~REFUSE", "BYTES/S")
	}
	return fmt.Sprintf(figuresFormat, "COST", "CLIENTS", "WATCHES", "REQ/S", "REFUSED", "BYTES/S")
}

func (c figureColumns) of(row *policyv1.Usage) string {
	if c.observing {
		return fmt.Sprintf(observingFormat, Figure(row.GetCost()), whole(row.GetClients()), whole(row.GetWatches()), Figure(row.GetRequestsPerSecond()),
			Figure(row.GetWouldDelayPerSecond()), Figure(row.GetWouldRefusePerSecond()+row.GetRefusalsPerSecond()), Figure(row.GetBytesPerSecond()))
	}
	return fmt.Sprintf(figuresFormat, Figure(row.GetCost()), whole(row.GetClients()), whole(row.GetWatches()),
		Figure(row.GetRequestsPerSecond()), Figure(row.GetRefusalsPerSecond()), Figure(row.GetBytesPerSecond()))
}

// usageTable shows as many of the costliest rows as fit. It never cuts a
// workload's name, which is what an operator copies into block.
func usageTable(usage []*policyv1.Usage, figures figureColumns, width, height int) text.Page {
	if len(usage) == 0 {
		return text.Page{"No requests."}
	}
	layout := groupedUsage
	if width >= wide+int(mirroredColumnFor(usage)) && nameWidth(usage) <= width/2 {
		layout = flatUsage
	}
	shown := min(len(usage), max(1, height))
	page := layout(usage[:shown], figures, width)
	for len(page) > height && shown > 1 {
		shown--
		page = layout(usage[:shown], figures, width)
	}
	return page
}

func flatUsage(usage []*policyv1.Usage, figures figureColumns, _ int) (page text.Page) {
	mirrored := mirroredColumnFor(usage)
	rows := [][]string{{"WORKLOAD", "LEVEL", mirrored.after(figures.header(), mirroredHeader), "  SHAPE"}}
	for _, row := range usage {
		rows = append(rows, []string{Workload(row.GetWorkload()), row.GetLevel(), mirrored.after(figures.of(row), mirroredCell(row)), markedShape(row)})
	}
	page.AddTable(rows)
	return page
}

// groupedUsage gives each workload a line of its own, above its shapes.
func groupedUsage(usage []*policyv1.Usage, figures figureColumns, width int) text.Page {
	const leastShapeWidth = 12
	mirrored := mirroredColumnFor(usage)
	shapeWidth := max(leastShapeWidth, min(width, wide)-len(figures.header())-int(mirrored))
	line := func(shape, figures, cell string) string {
		return text.Pad(text.Cut(text.Line(shape), shapeWidth), shapeWidth) + strings.TrimRight(mirrored.after(figures, cell), " ")
	}
	var workloads []string
	shapes := map[string][]string{}
	for _, row := range usage {
		if shapes[row.GetWorkload()] == nil {
			workloads = append(workloads, row.GetWorkload())
		}
		shapes[row.GetWorkload()] = append(shapes[row.GetWorkload()], line(markedShape(row), figures.of(row), mirroredCell(row)))
	}
	page := text.Page{line("WORKLOAD, SHAPE", figures.header(), mirroredHeader)}
	for _, workload := range workloads {
		page = append(page, text.Wrap(text.Line(Workload(workload)), width)...)
		page = append(page, shapes[workload]...)
	}
	return page
}

func nameWidth(usage []*policyv1.Usage) (widest int) {
	for _, row := range usage {
		widest = max(widest, text.Width(text.Line(Workload(row.GetWorkload()))))
	}
	return widest
}

func markedShape(row *policyv1.Usage) string {
	if row.GetStorm() {
		return stormMark + row.GetShape()
	}
	return "  " + row.GetShape()
}
