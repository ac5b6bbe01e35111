package suite

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

const (
	reportFile = "performance.md"
	lineWidth  = 120
)

// A section is a table, whose first row has the headings, and how it was made.
type section struct {
	title, method string
	image         string // as Markdown
	rows          [][]string
}

func rowsOf(figures []figure) [][]string {
	rows := [][]string{figureHeadings}
	for _, f := range figures {
		rows = append(rows, f.cells())
	}
	return rows
}

const preamble = "`make bench` wrote this report. Contenders take turns, and each figure is a median, followed by the least and the most. " +
	"Ratios are taken turn by turn. CPU is a process's user and system time. The load generator and all servers share the machine, over loopback, " +
	"so compare figures only within a row.\n\n" +
	"Seawall runs with every check on, and with default settings but for a per-client rate so high that it refuses nothing; the storm has the default. " +
	"The other proxies check nothing: haproxy in HTTP mode, and Go's `httputil.ReverseProxy` with its defaults. All three speak TLS and HTTP/2 on both sides. " +
	"Where an apiserver could not keep up, the upstream is a stand-in that answers from memory, and passes seawall's own requests to a real one."

func markdown(machine string, sections []section) string {
	var text strings.Builder
	paragraph := func(words string) { text.WriteString("\n" + wordwrap.WrapString(words, lineWidth) + "\n") }
	text.WriteString("# Performance\n")
	paragraph(preamble)
	paragraph(machine)
	for _, s := range sections {
		text.WriteString("\n## " + s.title + "\n")
		if paragraph(s.method); s.image != "" {
			text.WriteString("\n" + s.image + "\n")
		}
		for i, row := range s.rows {
			line := "| " + strings.Join(row, " | ") + " |\n"
			if i == 0 {
				line = fmt.Sprintf("\n%s|---|%s\n", line, strings.Repeat("--:|", len(row)-1))
			}
			text.WriteString(line)
		}
	}
	return text.String()
}
