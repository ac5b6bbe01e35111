package view

import (
	"fmt"
	"strings"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	stormMark     = "! "
	figuresFormat = "%6s %7s %7s %5s %7s %7s"
	// From this width on, a name, its figures and a shape share one line.
	wide = 140
)

var figuresHeader = fmt.Sprintf(figuresFormat, "COST", "CLIENTS", "WATCHES", "REQ/S", "REFUSED", "BYTES/S")

// usageTable shows as many of the costliest rows as fit. It never cuts a
// workload's name, which is what an operator copies into block.
func usageTable(usage []*policyv1.Usage, width, height int) text.Page {
	if len(usage) == 0 {
		return text.Page{"No requests in the last minute."}
	}
	layout := groupedUsage
	if width >= wide+int(mirroredColumnFor(usage)) && nameWidth(usage) <= width/2 {
		layout = flatUsage
	}
	shown := min(len(usage), max(1, height))
	page := layout(usage[:shown], width)
	for len(page) > height && shown > 1 {
		shown--
		page = layout(usage[:shown], width)
	}
	return page
}

func flatUsage(usage []*policyv1.Usage, _ int) (page text.Page) {
	mirrored := mirroredColumnFor(usage)
	rows := [][]string{{"WORKLOAD", "LEVEL", mirrored.after(figuresHeader, mirroredHeader), "  SHAPE"}}
	for _, row := range usage {
		rows = append(rows, []string{Workload(row.GetWorkload()), row.GetLevel(), mirrored.after(figures(row), mirroredCell(row)), markedShape(row)})
	}
	page.AddTable(rows)
	return page
}

// groupedUsage gives each workload a line of its own, above its shapes.
func groupedUsage(usage []*policyv1.Usage, width int) text.Page {
	const leastShapeWidth = 12
	mirrored := mirroredColumnFor(usage)
	shapeWidth := max(leastShapeWidth, min(width, wide)-len(figuresHeader)-int(mirrored))
	line := func(shape, figures, cell string) string {
		return text.Pad(text.Cut(text.Line(shape), shapeWidth), shapeWidth) + strings.TrimRight(mirrored.after(figures, cell), " ")
	}
	var workloads []string
	shapes := map[string][]string{}
	for _, row := range usage {
		if shapes[row.GetWorkload()] == nil {
			workloads = append(workloads, row.GetWorkload())
		}
		shapes[row.GetWorkload()] = append(shapes[row.GetWorkload()], line(markedShape(row), figures(row), mirroredCell(row)))
	}
	page := text.Page{line("WORKLOAD, SHAPE", figuresHeader, mirroredHeader)}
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

func figures(row *policyv1.Usage) string {
	return fmt.Sprintf(figuresFormat, figure(row.GetCost()), whole(row.GetClients()), whole(row.GetWatches()),
		figure(row.GetRequestsPerSecond()), figure(row.GetRefusalsPerSecond()), figure(row.GetBytesPerSecond()))
}

func markedShape(row *policyv1.Usage) string {
	if row.GetStorm() {
		return stormMark + row.GetShape()
	}
	return "  " + row.GetShape()
}
