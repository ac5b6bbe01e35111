// Package manual gives tests the commands that the documentation shows.
package manual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

// Commands returns a page's indented lines, with continuations joined.
func Commands(t *testing.T, page string) (commands []string) {
	t.Helper()
	root, err := controlplane.Checkout()
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(root, page))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(strings.NewReplacer("\\\n", " ", " |\n     ", " |").Replace(string(text))) {
		if strings.HasPrefix(line, "    ") {
			commands = append(commands, strings.TrimSpace(line))
		}
	}
	return commands
}

// Command returns the first that begins with prefix.
func Command(t *testing.T, page, prefix string) string {
	t.Helper()
	for _, line := range Commands(t, page) {
		if strings.HasPrefix(line, prefix) {
			return line
		}
	}
	t.Fatalf("%s has no command that begins with %q", page, prefix)
	return ""
}
