package report

import (
	_ "embed"
	"html/template"
	"io"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/cmd/seawall/internal/view"
)

//go:embed page.html
var pageSource string

// The template escapes markup. Its function "shown" spells out what would hide or reorder text.
var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"shown": text.Line, "stamp": stamp, "workload": func(name string) string { return text.Line(view.Workload(name)) },
}).Parse(pageSource))

// WriteHTML writes one page, which has no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	return pageTemplate.Execute(w, struct {
		*Report
		Charts []chart
	}{r, r.charts()})
}
