// Package text lays out text for a terminal.
//
// Names, reasons and messages come from other people, so whatever could move the
// cursor, change the terminal's state or reorder a line is spelled as an escape.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// IsHidden reports whether r acts on a terminal, or on its neighbors, instead of
// being shown.
func IsHidden(r rune) bool { return !unicode.IsGraphic(r) }

// Line makes s safe to print, on one line.
func Line(s string) string { return escape(s, "") }

// Lines is like Line, but keeps line breaks and tabs.
func Lines(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

func escape(s, keep string) string {
	var safe strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, s[0])
		case IsHidden(r) && !strings.ContainsRune(keep, r):
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		default:
			safe.WriteRune(r)
		}
		s = s[size:]
	}
	return safe.String()
}

// Width counts the columns that s takes.
func Width(s string) int { return uniseg.StringWidth(s) }

// Cut shortens s to width columns, and marks the loss.
func Cut(s string, width int) string {
	if Width(s) <= width {
		return s
	}
	if width < 1 {
		return ""
	}
	head, _ := split(s, width-1)
	return head + "…"
}

// Wrap breaks s into lines of at most width columns, and loses nothing.
func Wrap(s string, width int) (lines []string) {
	for {
		// No character is wider than four columns.
		head, rest := split(s, max(width, 4))
		if space := strings.LastIndexByte(head, ' '); rest != "" && space > len(head)/2 {
			head, rest = s[:space+1], s[space+1:]
		}
		lines, s = append(lines, head), rest
		if s == "" {
			return lines
		}
	}
}

func split(s string, width int) (head, rest string) {
	for characters := uniseg.NewGraphemes(s); characters.Next(); {
		width -= characters.Width()
		if width < 0 {
			at, _ := characters.Positions()
			return s[:at], s[at:]
		}
	}
	return s, ""
}

// Pad fills s with spaces up to width columns.
func Pad(s string, width int) string { return s + strings.Repeat(" ", max(0, width-Width(s))) }

// A Page collects lines, each made safe to print.
type Page []string

// Pagef returns a page of one line.
func Pagef(format string, args ...any) Page { return Page{Line(fmt.Sprintf(format, args...))} }

// Addf adds one line.
func (p *Page) Addf(format string, args ...any) { *p = append(*p, Pagef(format, args...)...) }

// AddTable adds rows, with their columns aligned.
func (p *Page) AddTable(rows [][]string) {
	widths := map[int]int{}
	for _, row := range rows {
		for column, cell := range row {
			widths[column] = max(widths[column], Width(Line(cell)))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for column, cell := range row {
			line.WriteString(Pad(Line(cell), widths[column]+2))
		}
		*p = append(*p, strings.TrimRight(line.String(), " "))
	}
}

func (p Page) String() string {
	if len(p) == 0 {
		return ""
	}
	return strings.Join(p, "\n") + "\n"
}
