package view

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	mirroredHeader = "MIRRORED"
	servedResult   = "served"
)

// describeMirrors returns a line for each replica and for each copy. Copies in trouble come
// first and idle ones last, since a screen may cut the list.
func describeMirrors(mirrors []*policyv1.Mirror) (replicas, copies []string) {
	var troubled, open, idle []string
	for _, mirror := range mirrors {
		at := ""
		if mirror.GetReplica() != "" {
			at = mirror.GetReplica() + "  "
		}
		replicas = append(replicas, fmt.Sprintf("%s%s of %s bytes reserved", at, Figure(float64(mirror.GetReservedBytes())), Figure(float64(mirror.GetLimitBytes()))))
		for _, c := range mirror.GetCopies() {
			switch line := at + describeCopy(c); c.GetState() {
			case "open", "opening":
				open = append(open, line)
			case "idle":
				idle = append(idle, line)
			default:
				troubled = append(troubled, line)
			}
		}
	}
	return replicas, slices.Concat(troubled, open, idle)
}

func describeCopy(c *policyv1.MirrorCopy) string {
	name := strings.TrimSpace(c.GetResource() + " " + c.GetVersion() + " " + c.GetEncoding())
	if c.GetLag() == nil {
		return withReason(name+"  "+c.GetState(), c.GetProblem())
	}
	watches := whole(c.GetWatches()) + " watches"
	if c.GetWatches() == 1 {
		watches = "1 watch"
	}
	return fmt.Sprintf("%s  %s, %s, %s bytes, lag %s, %s", name, c.GetState(), Count(c.GetObjects(), "object"),
		Figure(float64(c.GetBytes())), c.GetLag().AsDuration().Round(100*time.Millisecond), watches)
}

// mirroredPart goes by a row's open watches, or by its requests if it has none. other is
// the commonest result but served, or nil.
func mirroredPart(row *policyv1.Usage) (part float64, other *policyv1.MirrorResult) {
	weigh := (*policyv1.MirrorResult).GetRequestsPerSecond
	if slices.ContainsFunc(row.GetMirrorResults(), func(r *policyv1.MirrorResult) bool { return r.GetWatches() > 0 }) {
		weigh = func(r *policyv1.MirrorResult) float64 { return float64(r.GetWatches()) }
	}
	var served, all float64
	for _, result := range row.GetMirrorResults() {
		if all += weigh(result); result.GetResult() == servedResult {
			served += weigh(result)
		} else if weigh(result) > weigh(other) {
			other = result
		}
	}
	if all == 0 {
		return 0, nil
	}
	return served / all, other
}

// mirroredCell never rounds to all or to none.
func mirroredCell(row *policyv1.Usage) string {
	switch part, other := mirroredPart(row); {
	case part == 0 && other == nil:
		return ""
	case other == nil:
		return "100%"
	case part == 0:
		return "  0% " + text.Line(other.GetResult())
	default:
		return fmt.Sprintf("%3.0f%% %s", min(max(math.Round(100*part), 1), 99), text.Line(other.GetResult()))
	}
}

// A mirroredColumn is the width that it adds to the figures, which is none while no row has
// reached the mirror.
type mirroredColumn int

func mirroredColumnFor(usage []*policyv1.Usage) (width mirroredColumn) {
	for _, row := range usage {
		if cell := mirroredCell(row); cell != "" {
			width = max(width, mirroredColumn(2+max(len(mirroredHeader), text.Width(cell))))
		}
	}
	return width
}

func (width mirroredColumn) after(figures, cell string) string {
	if width == 0 {
		return figures
	}
	return figures + text.Pad("  "+cell, int(width))
}

// mirrorLegend explains the reasons that the column shows.
func mirrorLegend(usage []*policyv1.Usage) (page text.Page) {
	var rows [][]string
	for _, row := range usage {
		_, other := mirroredPart(row)
		if entry := []string{other.GetResult(), other.GetMeaning()}; other.GetMeaning() != "" &&
			!slices.ContainsFunc(rows, func(known []string) bool { return slices.Equal(known, entry) }) {
			rows = append(rows, entry)
		}
	}
	if rows != nil {
		page = text.Page{""}
		page.AddTable(rows)
	}
	return page
}
