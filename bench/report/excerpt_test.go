package report

import (
	"path/filepath"
	"testing"
)

func TestAnExcerptTakesRowsAndKeepsTheProse(t *testing.T) {
	section := func(title, value string) Section {
		table := NewTable("Seawall")
		table.Row("Failed", value)
		table.Row("Left out", "9")
		return Section{Title: title, Table: table}
	}
	file := filepath.Join(t.TempDir(), SavedFile)
	if err := Save(file, []Section{section("A storm", "1"), section("B storm", "2")}); err != nil {
		t.Fatal(err)
	}
	sections, err := Load(file)
	if err != nil {
		t.Fatal(err)
	}
	const one, both, head = "<!-- bench: A storm | Failed -->\n", "<!-- bench: * storm | Fail* -->\n", "|  | Seawall |\n|---|--:|\n"
	got, err := Excerpt("Before.\n"+one+"| old |\n\nBetween.\n"+both, sections)
	if want := "Before.\n" + one + head + "| Failed | 1 |\n\nBetween.\n" + both + head + "| A storm: Failed | 1 |\n| B storm: Failed | 2 |\n"; err != nil || got != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}
	for _, missing := range []string{"<!-- bench: C storm | Failed -->\n", "<!-- bench: A storm | Served -->\n"} {
		if _, err := Excerpt(missing, sections); err == nil {
			t.Errorf("%s is no error", missing)
		}
	}
}
