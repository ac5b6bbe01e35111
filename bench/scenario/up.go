package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// Up leaves a seeded control plane and a seawall with its mirror running.
type Up struct{ Setup }

// Run keeps its files in the checkout's .run directory until ctx ends.
func (u Up) Run(ctx context.Context, out io.Writer) error {
	return InRunDirectory(func(dir string) error {
		u.plane.Dir = dir
		return u.inLab(ctx, Run{Progress: report.NewProgress(out)}, func(l *lab) error { return l.stayUp(ctx, out) })
	})
}

func (l *lab) stayUp(ctx context.Context, out io.Writer) error {
	scrapers, err := l.seedScraper(ctx, 1)
	if err != nil {
		return err
	}
	seawall, err := l.startSeawall(ctx, seawallPlanWith(shareNodeReviews, mirrorAuto), nil)
	if err != nil {
		return err
	}
	if err := l.invite(out, seawall, scrapers[0]); err != nil {
		return err
	}
	<-ctx.Done()
	fmt.Fprintln(out)
	l.Progress.Step("Stopping")
	return nil
}

// InRunDirectory lends the checkout's .run directory, empty, and then removes it.
func InRunDirectory(use func(dir string) error) error {
	root, err := controlplane.Checkout()
	if err != nil {
		return err
	}
	dir := filepath.Join(root, ".run")
	release, err := claimDirectory(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(dir), release())
}

// claimDirectory empties dir unless another process is using it. The kernel
// drops the lock with its holder, so what a killed run left is safe to remove.
func claimDirectory(dir string) (release func() error, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf(`lock %s: %w; is "make up" or "make cluster" already running?`, dir, err)
	}
	leftovers, err := os.ReadDir(dir)
	for _, entry := range leftovers {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return func() error { return errors.Join(os.RemoveAll(dir), lock.Close()) }, nil
}

// invite writes the files for trying seawall by hand, and says how.
func (l *lab) invite(out io.Writer, seawall *controlplane.Seawall, scraper controlplane.Identity) error {
	review, err := json.Marshal(authenticationv1.TokenReview{
		TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenReview"},
		Spec:     authenticationv1.TokenReviewSpec{Token: scraper.Token},
	})
	if err != nil {
		return err
	}
	path := func(name string) string { return filepath.Join(l.cp.Dir, name) }
	if err := errors.Join(
		seawall.WriteKubeconfig(path("kubeconfig"), l.cp.Admin),
		seawall.WriteKubeconfig(path("scraper.kubeconfig"), scraper),
		l.cp.Direct().WriteKubeconfig(path("direct.kubeconfig"), l.cp.Admin),
		os.WriteFile(path("tokenreview.json"), review, 0o600),
	); err != nil {
		return err
	}
	fmt.Fprintf(out, `
Seawall is at %[1]s, in front of kube-apiserver at %[2]s.
In another terminal:

  export KUBECONFIG=%[3]s/kubeconfig
  %[4]s get nodes
  %[4]s auth whoami --kubeconfig %[3]s/scraper.kubeconfig
  %[4]s create -f %[3]s/tokenreview.json -o jsonpath='{.status.user.username}{"\n"}'
  curl -s %[5]s/metrics | grep ^seawall_

  export SEAWALL_SERVER=%[6]s
  %[7]s top

%[3]s also holds the logs, and direct.kubeconfig, which bypasses seawall.
Ctrl-C stops everything and removes it.
`, seawall.URL, l.cp.Direct().URL, l.cp.Dir, l.cp.Tools.Kubectl, seawall.MetricsURL, seawall.AdminServer(), seawall.Program())
	return nil
}
