//go:build extended

package kubeadm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/machine"
)

// virtualAddress exists only on the loopback of the test's own network.
const virtualAddress = "192.0.2.10"

// insideMark is set for the run that has namespaces of its own.
const insideMark = "SEAWALL_TEST_NODE"

// TestMain runs the tests again where they may be a node, and where no server outlives them.
func TestMain(m *testing.M) {
	if os.Getenv(insideMark) != "" {
		os.Exit(m.Run())
	}
	seawall, err := controlplane.SeawallBinary(context.Background())
	if err == nil {
		again := exec.Command("unshare", append([]string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"}, os.Args...)...)
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), insideMark+"=1", "SEAWALL_BIN="+seawall), os.Stdout, os.Stderr
		err = again.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

type node struct{ machine.Node }
