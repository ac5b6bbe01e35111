package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

// scenariosHeading starts the part of the manual's copy that a report does not measure.
const scenariosHeading = "\n## Scenarios\n"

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
		for i, row := range s.Table.Rows {
			line := "| " + strings.Join(row, " | ") + " |\n"
			if i == 0 {
				line = fmt.Sprintf("\n%s|---|%s\n", line, strings.Repeat("--:|", len(row)-1))
			}
			text.WriteString(line)
		}
	}
	return text.String()
}

// Write replaces an earlier report in file, but keeps its scenarios.
func Write(file, text string) error {
	earlier, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, scenarios, found := strings.Cut(string(earlier), scenariosHeading); found {
		text += scenariosHeading + scenarios
	}
	return os.WriteFile(file, []byte(text), 0o644)
}
