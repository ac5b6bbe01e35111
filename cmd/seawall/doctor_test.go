package main

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
)

func TestDoctorTakesEveryFlagOfServe(t *testing.T) {
	doctor := newDoctorCommand().Flags()
	newServeCommand().Flags().VisitAll(func(want *pflag.Flag) {
		if got := doctor.Lookup(want.Name); got == nil || got.DefValue != want.DefValue {
			t.Errorf("--%s is %+v, want that of serve", want.Name, got)
		}
	})
}

func TestDoctorWithNothingToGoOn(t *testing.T) {
	seawall(t, "doctor", "").want(t, 1, "--kubeconfig is required")
	args := fmt.Sprintf("doctor --kubeconfig=%[1]s --tls-cert-file=%[1]s --tls-private-key-file=%[1]s", filepath.Join(t.TempDir(), "absent"))
	seawall(t, args, "").want(t, 1, "failed files: --kubeconfig:", "-> Correct the file", "skipped rbac: no upstream is ready", "ok: 0,")
	seawall(t, args+" -o yaml", "").want(t, 1, `- check: identity subject: "" result: skipped`, "summary: failed: 3 ok: 0")
}
