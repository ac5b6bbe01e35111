package report

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

// Markdown returns the report as a page, which opens with the introduction.
func Markdown(introduction string, sections []Section) string {
	var text strings.Builder
	paragraph := func(words string) { text.WriteString("\n" + wordwrap.WrapString(words, lineWidth) + "\n") }
	text.WriteString("# Performance\n")
	paragraph(introduction)
	for _, s := range sections {
		text.WriteString("\n## " + s.Title + "\n")
		paragraph(s.Method)
		if s.Image != "" {
			text.WriteString("\n" + s.Image + "\n")
		}
		text.WriteString("\n" + markdownTable(s.Table.Rows))
	}
	return text.String()
}

func markdownTable(rows [][]string) string {
	var text strings.Builder
	for i, row := range rows {
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			fmt.Fprintf(&text, "|---|%s\n", strings.Repeat("--:|", len(row)-1))
		}
	}
	return text.String()
}
