package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

var seawallBuild struct {
	sync.Mutex
	path string
}

// SeawallBinary returns $SEAWALL_BIN, or else builds the checkout once per
// process, with the race detector if this process has it.
func SeawallBinary(ctx context.Context) (string, error) {
	if path := os.Getenv("SEAWALL_BIN"); path != "" {
		return path, requireProgram(path, "correct SEAWALL_BIN, or unset it to build the checkout")
	}
	seawallBuild.Lock()
	defer seawallBuild.Unlock()
	if seawallBuild.path != "" {
		return seawallBuild.path, nil
	}
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, toolsDir, "seawall")
	args := []string{"build"}
	if RaceDetectorEnabled() {
		path += "-race"
		args = append(args, "-race")
	}
	build := exec.CommandContext(ctx, "go", append(args, "-o", path, "./cmd/seawall")...)
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build seawall: %w\n%s", err, output)
	}
	seawallBuild.path = path
	return path, nil
}

// RaceDetectorEnabled reports whether this process was built with -race.
func RaceDetectorEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
