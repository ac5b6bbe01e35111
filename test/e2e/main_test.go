package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/test/controlplane"
)

var (
	// shared is the control plane of every test that needs no other flags.
	shared *controlplane.ControlPlane
	// sharedSeawall fronts it with the default tuning, and logs every request.
	sharedSeawall *controlplane.Seawall

	staticToken = controlplane.StaticToken{Token: "static-token-of-sam", User: "sam", UID: "uid-of-sam", Groups: []string{"ops", "dev"}}
)

func TestMain(m *testing.M) {
	if err := runWithSharedServers(m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func runWithSharedServers(m *testing.M) (err error) {
	// A seawall built with the race detector otherwise sleeps a second on exit.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		return err
	}
	// Parallel tests wait about half of their time. m.Run parses the flags, so -parallel still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		return err
	}
	ctx := context.Background()
	shared, err = controlplane.Start(ctx, controlplane.Options{
		StaticTokens: []controlplane.StaticToken{staticToken},
		APIServerEnv: apiserverEnv,
		// The custom names come first, so a forged one would beat seawall's own.
		APIServerFlags: []string{
			"--requestheader-username-headers=X-Corp-User,X-Remote-User",
			"--requestheader-uid-headers=X-Corp-Uid,X-Remote-Uid",
			"--requestheader-group-headers=X-Corp-Group,X-Remote-Group",
			"--requestheader-extra-headers-prefix=X-Corp-Extra-,X-Remote-Extra-",
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shared.Stop()) }()
	sharedSeawall, err = shared.StartSeawall(ctx, controlplane.SeawallOptions{Flags: []string{"--log-level=debug"}})
	if err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		return knowsIdentityHeaders(sharedSeawall) == nil, nil
	}); err != nil {
		return fmt.Errorf("wait for seawall to learn the identity headers: %w", err)
	}
	m.Run()
	return stopSeawall(sharedSeawall)
}

// stopSeawall reports a crash, a data race, or a panic that net/http recovered.
func stopSeawall(s *controlplane.Seawall) error {
	err := s.Stop()
	for line := range strings.Lines(s.Log()) {
		if strings.Contains(line, "request panicked") {
			return errors.Join(err, errors.New(line))
		}
	}
	return err
}
