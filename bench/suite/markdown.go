package suite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

const (
	reportFile = "performance.md"
	lineWidth  = 120
	// scenariosHeading starts the part of the manual's copy that this package does not measure.
	scenariosHeading = "\n## Scenarios\n"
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

const preamble = "This page shows what seawall does in a storm, what it costs beside other proxies, and how to size it. " +
	"It is the output of `make bench`, down to any section named Scenarios. " +
	"`make bench ARGS=\"all --out docs/reference\"` writes the manual's copy again.\n\n" +
	"Contenders take turns, and each figure is a median, followed by the least and the most. " +
	"Ratios are taken turn by turn. CPU is a process's user and system time. The load generator and all servers share the machine, over loopback, " +
	"so compare figures only within a row.\n\n" +
	"Seawall runs with every check on, and with default settings but for a per-client rate so high that it refuses nothing; the storms and the honest traffic have the default. " +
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
		paragraph(s.method)
		if s.image != "" {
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

// writeReport replaces an earlier report in file, but keeps its scenarios.
func writeReport(file, text string) error {
	earlier, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, scenarios, found := strings.Cut(string(earlier), scenariosHeading); found {
		text += scenariosHeading + scenarios
	}
	return os.WriteFile(file, []byte(text), 0o644)
}
