package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

func stateFile(s *controlplane.Seawall) string { return filepath.Join(s.Files.DataDir, "state.db") }

// expectFailedStart checks for an orderly exit, which a panic's status 2 is not.
func expectFailedStart(t *testing.T, s *controlplane.Seawall, complaint string) {
	t.Helper()
	err := s.Start(patientContext(t))
	if err == nil || !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(err.Error(), complaint) {
		t.Errorf("the start gave %v, want status 1 and %q", err, complaint)
		check(t, s.Stop())
	}
}

func TestSecondSeawallOnTheSameDataExits(t *testing.T) {
	t.Parallel()
	first := startSeawall(t, shared)
	// It has other ports, so only the lock can stop it.
	second := newSeawall(t, shared, controlplane.SeawallOptions{Flags: []string{"--data-dir=" + first.Files.DataDir}})
	expectFailedStart(t, second, "another seawall is using "+stateFile(first))

	newCLI(first).run(t, "block user "+staticToken.User+" --reason still-here")
	check(t, connect(t, first.Endpoint, sam).do(t, discovery).isToldToWait("still-here"))
}

func TestDamagedStoreIsReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	operator := newCLI(s)
	operator.run(t, "block user exporter --reason too-eager")
	check(t, s.Stop())
	sound, err := os.ReadFile(stateFile(s))
	check(t, err)
	headers := 2 * os.Getpagesize() // bbolt's two meta pages

	for name, damaged := range map[string][]byte{
		"empty":             {},
		"not a store":       bytes.Repeat([]byte("text\n"), 10_000),
		"cut short":         sound[:headers],
		"pages overwritten": append(bytes.Clone(sound[:headers]), bytes.Repeat([]byte{0xa5}, len(sound)-headers)...),
		"a record altered":  bytes.ReplaceAll(sound, []byte("exporter"), []byte("importer")),
	} {
		t.Run(name, func(t *testing.T) {
			check(t, os.WriteFile(stateFile(s), damaged, 0o600))
			expectFailedStart(t, s, stateFile(s)+" is damaged")
			after, err := os.ReadFile(stateFile(s))
			if check(t, err); !bytes.Equal(after, damaged) {
				t.Error("the file was changed")
			}
		})
	}

	check(t, os.WriteFile(stateFile(s), sound, 0o600))
	start(t, s)
	if got := operator.blocks(t); len(got) != 1 {
		t.Errorf("a restored file has the blocks %v, want one", got)
	}
}
