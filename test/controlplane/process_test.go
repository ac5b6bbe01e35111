package controlplane

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestStopReportsAnythingButACleanExit(t *testing.T) {
	const serve = "echo ready; while :; do sleep 0.05; done"
	for _, tt := range []struct {
		name, script, want string
	}{
		{"clean", "trap 'exit 0' TERM; " + serve, ""},
		{"bad status", "trap 'exit 3' TERM; " + serve, "exit status 3"},
		{"race", "trap 'exit 0' TERM; echo 'WARNING: DATA RACE'; " + serve, "data race"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := &process{name: "server", program: "sh", args: []string{"-c", tt.script}, logFile: filepath.Join(t.TempDir(), "log")}
			check(t, p.start(t.Context(), func(context.Context) error {
				if !strings.Contains(p.logFrom(0), "ready") {
					return errors.New("not ready")
				}
				return nil
			}))
			err := p.stop()
			if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
				t.Errorf("stop() = %v, want %q", err, tt.want)
			}
		})
	}
}

func TestOverrideFlagsReplacesByName(t *testing.T) {
	got := overrideFlags([]string{"--a=1", "--ab=2"}, []string{"--a=3", "--c"})
	if want := []string{"--ab=2", "--a=3", "--c"}; !slices.Equal(got, want) {
		t.Errorf("flags = %q, want %q", got, want)
	}
}
