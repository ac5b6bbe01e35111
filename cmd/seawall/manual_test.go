package main

import (
	"io/fs"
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
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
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

// Alerts, manifests, messages and comments name pages by their path in the checkout.
func TestPagesThatOtherFilesNameExist(t *testing.T) {
	root, named := filepath.Join("..", ".."), regexp.MustCompile(`(docs/[a-z/-]+\.md)(?:#([a-z-]+))?`)
	for _, dir := range []string{"cmd", "deploy", "policy", "proxy"} {
		if err := filepath.WalkDir(filepath.Join(root, dir), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			for _, link := range named.FindAllStringSubmatch(string(content), -1) {
				if anchors := anchorsOf(t, filepath.Join(root, link[1])); link[2] != "" && !slices.Contains(anchors, link[2]) {
					t.Errorf("%s names %s, which has no such heading", path, link[0])
				}
			}
			return err
		}); err != nil {
			t.Fatal(err)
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
