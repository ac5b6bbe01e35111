// Package report judges figures against their targets, and prints progress and results.
package report

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// A Table has a column of labels, followed by right-aligned columns of values.
type Table struct {
	// Rows begins with the headings.
	Rows [][]string
	// Missed has the labels of the rows that missed a target.
	Missed []string
}

// NewTable returns a table with these headings over its columns of values.
func NewTable(headings ...string) *Table {
	t := &Table{}
	t.Row("", headings...)
	return t
}

// Row adds a line.
func (t *Table) Row(label string, values ...string) {
	t.Rows = append(t.Rows, append([]string{label}, values...))
}

// Compare adds a line that shows the same figure for each run, side by side.
func Compare[Run any](t *Table, runs []Run, label string, figure func(Run) string) {
	values := make([]string, len(runs))
	for i, run := range runs {
		values[i] = figure(run)
	}
	t.Row(label, values...)
}

// Print writes the table between blank lines.
func (t *Table) Print(w io.Writer) {
	var widths []int
	for _, row := range t.Rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range t.Rows {
		fmt.Fprintf(&text, "%-*s", widths[0], row[0])
		for i, value := range row[1:] {
			fmt.Fprintf(&text, "   %*s", widths[i+1], value)
		}
		text.WriteByte('\n')
	}
	fmt.Fprintf(w, "\n%s\n", text.String())
}
