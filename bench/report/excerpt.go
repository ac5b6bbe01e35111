package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// SavedFile has a report's sections, beside its page.
const SavedFile = "sections.json"

// Save keeps sections for Load.
func Save(file string, sections []Section) error {
	encoded, err := json.Marshal(sections)
	return errors.Join(err, os.WriteFile(file, encoded, 0o644))
}

// Load returns what Save kept.
func Load(file string) (sections []Section, _ error) {
	encoded, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return sections, json.Unmarshal(encoded, &sections)
}

// An excerpt is a comment of the form "<!-- bench: TITLES | ROWS -->", and the table under it.
// Each is a list of patterns with "; " between them.
var excerpt = regexp.MustCompile(`(?m)^(<!-- bench: (.*?) \| (.*?) -->\n)(?:\|.*\n)*`)

// Excerpt fills in a page's excerpts with rows of the sections.
func Excerpt(page string, sections []Section) (_ string, err error) {
	return excerpt.ReplaceAllStringFunc(page, func(old string) string {
		parts := excerpt.FindStringSubmatch(old)
		rows, problem := pick(sections, strings.Split(parts[2], "; "), strings.Split(parts[3], "; "))
		err = errors.Join(err, problem)
		return parts[1] + markdownTable(rows)
	}), err
}

// pick puts a section's title before its rows' labels where several sections fit one pattern.
func pick(sections []Section, titles, labels []string) (rows [][]string, err error) {
	fits := func(pattern, text string) bool {
		matched, _ := path.Match(pattern, strings.ReplaceAll(text, "/", " ")) // a bad pattern fits nothing
		return matched
	}
	unused := slices.Clone(labels)
	for _, title := range titles {
		chosen := slices.DeleteFunc(slices.Clone(sections), func(s Section) bool { return !fits(title, s.Title) || len(s.Table.Rows) == 0 })
		if len(chosen) == 0 {
			err = errors.Join(err, fmt.Errorf("the report has no section %q", title))
		}
		for _, s := range chosen {
			if rows == nil {
				rows = [][]string{s.Table.Rows[0]}
			}
			for _, row := range s.Table.Rows[1:] {
				if i := slices.IndexFunc(labels, func(label string) bool { return fits(label, row[0]) }); i >= 0 {
					unused = slices.DeleteFunc(unused, func(label string) bool { return label == labels[i] })
					if row = slices.Clone(row); len(chosen) > 1 {
						row[0] = s.Title + ": " + row[0]
					}
					rows = append(rows, row)
				}
			}
		}
	}
	if len(unused) > 0 {
		err = errors.Join(err, fmt.Errorf("the sections %q have no rows %q", titles, unused))
	}
	return rows, err
}
