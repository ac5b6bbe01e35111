package outage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	stormingImage = "agent:2.0"
	// namedWithin counts from when the new image is applied.
	namedWithin = 30 * time.Second
)

// earlierRelease turns the manifest into one whose agents ask for little.
var earlierRelease = strings.NewReplacer(stormingImage, "agent:1.0", "/api/v1/pods", "/api/v1/namespaces/telemetry/configmaps", "every: 1s", "every: 30s")

func (s *site) applyEarlierRelease(ctx context.Context) error {
	file := filepath.Join(s.Dir, "telemetry-earlier.yaml")
	if err := os.WriteFile(file, []byte(earlierRelease.Replace(string(telemetry))), 0o600); err != nil {
		return err
	}
	_, err := s.kubectl(ctx, "apply", "-f", file)
	return err
}

// awaitOwner returns how long it took until top named the DaemonSet and its image, and until its team was told too.
func (s *site) awaitOwner(ctx context.Context) (named, told time.Duration, err error) {
	says := func(output string, err error, wanted string) error {
		if err == nil && !strings.Contains(output, wanted) {
			return fmt.Errorf("%q is not in:\n%s", wanted, output)
		}
		return err
	}
	start, seawall := time.Now(), s.Seawalls[0]
	_, err = persist(ctx, func(ctx context.Context) error {
		top, err := exec.CommandContext(ctx, seawall.Program(), "top", "--once", "--server", seawall.AdminServer()).Output()
		return says(string(top), err, "DaemonSet telemetry/agent, image "+stormingImage)
	})
	named = time.Since(start)
	_, tellErr := persist(ctx, func(ctx context.Context) error {
		described, err := s.kubectl(ctx, "-n", "telemetry", "describe", "daemonset", "agent")
		return says(described.output, err, "fieldSelector=spec.nodeName")
	})
	return named, time.Since(start), errors.Join(err, tellErr)
}
