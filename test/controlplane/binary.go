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

var built = struct {
	sync.Mutex
	programs map[string]string
}{programs: map[string]string{}}

// SeawallBinary returns $SEAWALL_BIN, or else builds the checkout once per
// process, with the race detector if this process has it.
func SeawallBinary(ctx context.Context) (string, error) {
	if path := os.Getenv("SEAWALL_BIN"); path != "" {
		return path, requireProgram(path, "correct SEAWALL_BIN, or unset it to build the checkout")
	}
	return BuildOnce(ctx, "cmd/seawall")
}

// BuildOnce returns the program of a directory of the checkout.
func BuildOnce(ctx context.Context, dir string) (string, error) {
	built.Lock()
	defer built.Unlock()
	if path, ok := built.programs[dir]; ok {
		return path, nil
	}
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, toolsDir, filepath.Base(dir))
	args := []string{"build"}
	if RaceDetectorEnabled() {
		path += "-race"
		args = append(args, "-race")
	}
	build := exec.CommandContext(ctx, "go", append(args, "-o", path, ".")...)
	build.Dir = filepath.Join(root, dir)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", dir, err, output)
	}
	built.programs[dir] = path
	return path, nil
}

// RaceDetectorEnabled reports whether this process was built with -race.
func RaceDetectorEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
