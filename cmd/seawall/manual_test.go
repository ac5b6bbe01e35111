package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	markdownCode    = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	markdownFence   = regexp.MustCompile("(?s)```.*?```")
	markdownLink    = regexp.MustCompile(`\]\(([^):]+)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors    = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestManualLinksResolve(t *testing.T) {
	root := filepath.Join("..", "..")
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md", "docs/*/*.md"} {
		pages, err := filepath.Glob(filepath.Join(root, pattern))
		if len(pages) == 0 {
			t.Fatalf("found no %s: %v", pattern, err)
		}
		for _, page := range pages {
			for _, link := range markdownLink.FindAllStringSubmatch(readWithout(t, page, markdownCode), -1) {
				file, anchor, _ := strings.Cut(link[1], "#")
				target := page
				if file != "" {
					target = filepath.Join(filepath.Dir(page), file)
				}
				if _, err := os.Stat(target); err != nil {
					t.Errorf("%s links to %s, which does not exist", page, link[1])
				} else if anchor != "" && !slices.Contains(anchorsOf(t, target), anchor) {
					t.Errorf("%s links to %s, which has no such heading", page, link[1])
				}
			}
		}
	}
}

func anchorsOf(t *testing.T, page string) (anchors []string) {
	t.Helper()
	for _, heading := range markdownHeading.FindAllStringSubmatch(readWithout(t, page, markdownFence), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func readWithout(t *testing.T, page string, unwanted *regexp.Regexp) string {
	t.Helper()
	content, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return unwanted.ReplaceAllString(string(content), "")
}

// manualCommand returns the line of a page that begins with prefix.
func manualCommand(t *testing.T, page, prefix string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
	for line := range strings.Lines(string(content)) {
		if line = strings.TrimLeft(line, "$ "); strings.HasPrefix(line, prefix) {
			return line
		}
	}
	t.Fatalf("%s has no %q: %v", page, prefix, err)
	return ""
}
