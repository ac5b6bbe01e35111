package report

import (
	"strings"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/cmd/seawall/internal/view"
)

const (
	textWidth = 110
	// textRows bounds each list.
	textRows = 30
)

// Text lays the report out for a terminal.
func (r *Report) Text() (page text.Page) {
	paragraph := func(indent, words string) {
		for _, line := range text.Wrap(text.Line(words), textWidth-len(indent)) {
			page = append(page, indent+strings.TrimRight(line, " "))
		}
	}
	section := func(title string, rows int) (shown int) {
		if rows > textRows {
			title += " (some of them; -o json has all)"
		}
		if rows > 0 {
			page = append(page, "", title)
		}
		return min(rows, textRows)
	}
	subject := func(workload, shape string, storm bool) {
		mark := map[bool]string{false: "  ", true: "! "}[storm]
		page.Addf("%s%s  %s", mark, view.Workload(workload), shape)
	}

	for _, trouble := range r.Troubles {
		paragraph("", trouble)
	}
	if spared := r.SparedInWords(); spared != "" {
		paragraph("", spared)
		page = append(page, "")
	}
	if paragraph("", r.Verdict); r.Projection != nil {
		paragraph("", r.Projection.Headline())
	}
	if r.Total.Requests > 0 {
		page = append(page, "")
		paragraph("", r.Span())
		paragraph("", r.Total.Words())
	}
	if p := r.Projection; p != nil {
		page = append(page, "", "IN A LARGER CLUSTER")
		notable := p.Notable()
		for _, g := range notable[:min(len(notable), textRows)] {
			subject(g.Workload, g.Shape, g.Storm)
			paragraph("    ", g.Words+" "+g.Remedy)
		}
		paragraph("  ", "Assumed: "+strings.Join(p.Assumptions, " "))
	}
	hindrances := func(title string, all []Hindrance) {
		for i, h := range all[:section(title, len(all))] {
			if i == 0 || all[i-1].Workload != h.Workload || all[i-1].Shape != h.Shape {
				subject(h.Workload, h.Shape, h.Storm)
			}
			paragraph("    ", h.What()+" ("+h.Why()+")")
			paragraph("      ", strings.TrimSuffix("from "+h.When()+"; waits "+h.Waits(), "; waits "))
		}
	}
	hindrances("HELD BACK", r.Hindered)
	hindrances("RULES THAT ONLY OBSERVE", r.ObservedRules)
	for _, s := range r.Storms[:section("STORMS", len(r.Storms))] {
		subject(s.Workload, s.Shape, true)
		for _, fact := range s.Facts() {
			page.Addf("    %-8s%s", fact.Label, fact.Value)
		}
	}
	for _, m := range r.Timeline[len(r.Timeline)-section("TIMELINE", len(r.Timeline)):] {
		page.Addf("  %s  %-13s  %s", stamp(m.Time), m.Kind, m.Detail)
	}
	for _, u := range r.Costliest[:section("COSTLIEST", len(r.Costliest))] {
		subject(u.Workload, u.Shape, u.Storm)
		paragraph("    ", u.Words())
		if u.Remedy != "" {
			paragraph("    ", u.Remedy)
		}
		if u.Rule != "" {
			page.Addf("    Until then, this rule paces its requests of that verb, resource and scope, whatever their selectors:")
			for line := range strings.Lines(u.Rule) {
				page.Addf("      %s", strings.TrimSuffix(line, "\n"))
			}
		}
	}
	for _, note := range r.Notes[:section("NOTES", len(r.Notes))] {
		paragraph("  ", note)
	}
	return page
}
