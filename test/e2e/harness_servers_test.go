package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/test/controlplane"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually repeats attempt until it succeeds.
func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

// patientContext ends with the test, or when patience runs out.
func patientContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// apiserverEnv trades memory, which no test here measures, for a quicker start.
var apiserverEnv = []string{"GOGC=400"}

// startControlPlane is for tests that need other flags, or stop an apiserver.
func startControlPlane(t *testing.T, opts controlplane.Options) *controlplane.ControlPlane {
	t.Helper()
	opts.APIServerEnv = apiserverEnv
	cp, err := controlplane.Start(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() { check(t, cp.Stop()) })
	return cp
}

func startSeawall(t *testing.T, cp *controlplane.ControlPlane, flags ...string) *controlplane.Seawall {
	t.Helper()
	return startSeawallWith(t, cp, controlplane.SeawallOptions{Flags: flags})
}

func startSeawallWith(t *testing.T, cp *controlplane.ControlPlane, opts controlplane.SeawallOptions) *controlplane.Seawall {
	t.Helper()
	s := newSeawall(t, cp, opts)
	start(t, s)
	return s
}

// newSeawall leaves the start to the test, which may change its files first.
func newSeawall(t *testing.T, cp *controlplane.ControlPlane, opts controlplane.SeawallOptions) *controlplane.Seawall {
	t.Helper()
	s, err := cp.NewSeawall(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			log := s.Log()
			t.Logf("seawall's log ends:\n%s", log[max(0, len(log)-3000):])
		}
		check(t, stopSeawall(s))
	})
	return s
}

// start also waits for seawall to learn the front-proxy settings, which on a
// busy machine may come after /readyz passes.
func start(t *testing.T, s *controlplane.Seawall) {
	t.Helper()
	check(t, s.Start(t.Context()))
	eventually(t, func() error { return knowsIdentityHeaders(s) })
}

func knowsIdentityHeaders(s *controlplane.Seawall) error {
	_, err := os.Stat(filepath.Join(s.Files.DataDir, "request-headers.json"))
	return err
}

// freeze makes the shared apiserver hold every request until thaw is called.
func freeze(t *testing.T) (thaw func()) {
	t.Helper()
	thaw = func() { check(t, shared.APIServers[0].Thaw()) }
	t.Cleanup(thaw)
	check(t, shared.APIServers[0].Freeze())
	return thaw
}

type labels = controlplane.Labels

func metric(t *testing.T, s *controlplane.Seawall, name string, match labels) int {
	t.Helper()
	metrics, err := s.Metrics(patientContext(t), name)
	check(t, err)
	return int(metrics.Sum(name, match))
}

func waitForMetric(t *testing.T, s *controlplane.Seawall, name string, match labels, want int) {
	t.Helper()
	eventually(t, func() error {
		if got := metric(t, s, name, match); got != want {
			return fmt.Errorf("%s%v = %d, want %d", name, match, got, want)
		}
		return nil
	})
}

// apiserverMetric sums the series of that name whose labels match pattern. It
// reads only those lines, because under the race detector parsing an apiserver's
// whole page takes a second.
func apiserverMetric(t *testing.T, cp *controlplane.ControlPlane, server int, name, pattern string) int {
	t.Helper()
	page := connect(t, cp.APIServers[server].Endpoint, cp.Admin).expect(t, http.StatusOK, get("/metrics"))
	matching := regexp.MustCompile(pattern + `.* (\d+)\n`)
	sum := 0
	for line := range strings.Lines(string(page.body)) {
		if !strings.HasPrefix(line, name+"{") {
			continue
		}
		if match := matching.FindStringSubmatch(line); match != nil {
			value, err := strconv.Atoi(match[len(match)-1])
			check(t, err)
			sum += value
		}
	}
	return sum
}

// upstreamReviews counts both kinds of review that the shared apiserver answered.
func upstreamReviews(t *testing.T) int {
	t.Helper()
	return apiserverMetric(t, shared, 0, "apiserver_request_total", `,resource="(?:token|subjectaccess)reviews"`)
}

type logEntry struct {
	Time               time.Time
	Level, Msg         string
	Method, Path       string
	Code               int
	Workload, Priority string
	Source             string
}

// logEntries fails on any line that is not JSON.
func logEntries(t *testing.T, s *controlplane.Seawall) []logEntry {
	t.Helper()
	var entries []logEntry
	for line := range strings.Lines(s.Log()) {
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		var entry logEntry
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("log line %q: %v", line, err)
		}
		entries = append(entries, entry)
	}
	return entries
}

// waitForLog returns the first entry that matches.
func waitForLog(t *testing.T, s *controlplane.Seawall, what string, matches func(logEntry) bool) logEntry {
	t.Helper()
	var found logEntry
	eventually(t, func() error {
		for _, found = range logEntries(t, s) {
			if matches(found) {
				return nil
			}
		}
		return fmt.Errorf("seawall has not logged %s", what)
	})
	return found
}
