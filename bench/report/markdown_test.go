package report

import (
	"os"
	"path/filepath"
	"testing"
)

func TestNewReportKeepsTheScenarios(t *testing.T) {
	const scenarios = "\n## Scenarios\n\nCopied from their own runs.\n"
	file := filepath.Join(t.TempDir(), "performance.md")
	for _, tt := range []struct{ earlier, want string }{
		{"", "new\n"},
		{"old\n", "new\n"},
		{"old\n" + scenarios, "new\n" + scenarios},
	} {
		if tt.earlier != "" {
			if err := os.WriteFile(file, []byte(tt.earlier), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if err := Write(file, "new\n"); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(file); string(got) != tt.want {
			t.Errorf("over %q: got %q (%v), want %q", tt.earlier, got, err, tt.want)
		}
	}
}
