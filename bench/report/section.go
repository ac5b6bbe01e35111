package report

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

const lineWidth = 120

// A Section is a table, and how it was made.
type Section struct {
	Title, Method string
	Image         string // as Markdown
	Table         *Table
}

// Print writes the section for a terminal.
func (s Section) Print(w io.Writer) {
	fmt.Fprintf(w, "\n%s\n\n%s\n", s.Title, wordwrap.WrapString(s.Method, lineWidth))
	s.Table.Print(w)
}

// ErrMissed says that a measurement succeeded, and fell short of a target.
var ErrMissed = errors.New("targets were missed")

// Judge returns ErrMissed, with a line for each miss, unless every target was met.
func Judge(sections []Section) error {
	var misses strings.Builder
	for _, s := range sections {
		for _, measure := range s.Table.Missed {
			fmt.Fprintf(&misses, "\n  %s: %s", s.Title, measure)
		}
	}
	if misses.Len() == 0 {
		return nil
	}
	return fmt.Errorf("%w:%s", ErrMissed, &misses)
}
