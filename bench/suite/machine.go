package suite

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"

	"seawall.dev/seawall/test/controlplane"
)

// describeMachine also finds what is missing, before anything is measured.
func describeMachine(ctx context.Context) (string, error) {
	hardware, hardwareErr := describeHardware()
	tools, toolsErr := controlplane.FindTools()
	haproxy, haproxyErr := controlplane.HAProxyBinary()
	if err := errors.Join(hardwareErr, toolsErr, haproxyErr); err != nil {
		return "", err
	}
	apiserverVersion, apiserverErr := versionOf(ctx, tools.APIServer, "--version")
	etcdVersion, etcdErr := versionOf(ctx, tools.Etcd, "--version")
	haproxyVersion, haproxyErr := versionOf(ctx, haproxy, "-v")
	return fmt.Sprintf("The machine has %s, and runs %s/%s, %s, kube-apiserver %s, etcd %s without fsync, and haproxy %s.",
		hardware, runtime.GOOS, runtime.GOARCH, runtime.Version(),
		apiserverVersion, etcdVersion, haproxyVersion), errors.Join(apiserverErr, etcdErr, haproxyErr)
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

func versionOf(ctx context.Context, program, flag string) ([]byte, error) {
	output, err := exec.CommandContext(ctx, program, flag).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w: %s", program, err, output)
	}
	return versionNumber.Find(output), nil
}
