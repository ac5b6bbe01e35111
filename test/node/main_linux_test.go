//go:build extended

// Package node runs the image under containerd and a real kubelet. "make test-node" builds it.
//
// It needs root and cgroup v1. The node has network, mount, process, host name and cgroup
// namespaces of its own, so nothing that it starts or mounts outlives the test.
package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/util/retry"
)

// cgroupsVariable names the node's cgroups, for the run that has namespaces of its own.
const cgroupsVariable = "SEAWALL_TEST_CGROUPS"

const cgroupMounts = "/sys/fs/cgroup"

func TestMain(m *testing.M) {
	if os.Getenv(cgroupsVariable) != "" {
		os.Exit(m.Run())
	}
	if err := runInside(); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

// runInside runs the tests again on a new node, and then removes its files and cgroups.
func runInside() (err error) {
	if _, err := os.Stat(cgroupMounts + "/memory/tasks"); err != nil || os.Geteuid() != 0 {
		return errors.New("a kubelet needs root here, and cgroup v1")
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // it ends the inner run, and this one cleans up
	scratch, err := os.MkdirTemp("", "node")
	if err != nil {
		return err
	}
	cgroups, err := makeCgroups(filepath.Base(scratch))
	defer func() { err = errors.Join(err, removeCgroups(cgroups), os.RemoveAll(scratch)) }()
	if err != nil {
		return err
	}
	const enter = `for dir in $` + cgroupsVariable + `; do echo $$ >"$dir/cgroup.procs"; done
		exec unshare --net --uts --ipc --cgroup --pid --mount-proc --kill-child "$@"`
	inner := exec.Command("sh", append([]string{"-ec", enter, "sh"}, os.Args...)...)
	inner.Env = append(os.Environ(), cgroupsVariable+"="+strings.Join(cgroups, " "), "TMPDIR="+scratch)
	inner.Stdout, inner.Stderr = os.Stdout, os.Stderr
	return inner.Run()
}

// makeCgroups makes one in each hierarchy, within this process's own, whose limits thus still hold.
func makeCgroups(name string) (dirs []string, _ error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		dir := filepath.Join(cgroupMounts, hierarchy, fields[2], name)
		if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrNotExist) { // it is not mounted
			continue
		} else if err != nil {
			return dirs, err
		}
		dirs = append(dirs, dir)
		if hierarchy == "cpuset" { // a new one has no processors
			if err := exec.Command("sh", "-ec", `cd "$0"; cat ../cpuset.cpus >cpuset.cpus; cat ../cpuset.mems >cpuset.mems`, dir).Run(); err != nil {
				return dirs, err
			}
		}
	}
	return dirs, nil
}

func removeCgroups(roots []string) (err error) {
	var dirs []string
	for _, root := range roots {
		err = errors.Join(err, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return err
		}))
	}
	patiently := retry.DefaultRetry
	patiently.Steps, patiently.Duration = 100, 100*time.Millisecond
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, retry.OnError(patiently, func(err error) bool { return errors.Is(err, syscall.EBUSY) }, func() error { return syscall.Rmdir(dir) }))
	}
	return err
}
