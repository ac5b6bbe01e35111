package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/report"
)

func excerptCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:     "excerpt PAGE...",
		Short:   "Fill in the marked tables of pages from the last report",
		Example: "  seawall-bench excerpt README.md docs/performance.md",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, pages []string) error {
			sections, err := report.Load(filepath.Join(from, report.SavedFile))
			for _, page := range pages {
				if err == nil {
					err = fillIn(page, sections)
				}
			}
			return err
		},
	}
	cmd.Flags().StringVar(&from, "from", ".report", "`directory` of the report")
	return cmd
}

func fillIn(page string, sections []report.Section) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	filled, err := report.Excerpt(string(text), sections)
	if err != nil {
		return err
	}
	return os.WriteFile(page, []byte(filled), 0o644)
}
