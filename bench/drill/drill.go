// Package drill sends a LIST storm to a cluster that it did not start. It says what
// it will create, asks first, and removes it all again.
package drill

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"seawall.dev/seawall/bench/report"
)

// ErrDeclined says that the answer was not "yes".
var ErrDeclined = errors.New("nothing was created or sent, because the answer was not \"yes\"")

// A Storm has agents list all pods again and again, beside the user's own probes.
type Storm struct {
	// Kubeconfig is never a default one, which could be production's.
	Kubeconfig, Context          string
	Agents, Pods                 int
	Interval, Duration, Baseline time.Duration
	Synchronized                 bool
	// Confirmed spares the question, which is otherwise answered from Input.
	Confirmed bool
	Input     io.Reader
}

// Run cleans up even after an error, or once ctx has ended.
func (s Storm) Run(ctx context.Context, out io.Writer) (err error) {
	config, err := s.loadConfig()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	f := &fixtures{client: client, name: "seawall-storm-" + rand.String(8)}
	s.announce(out, config.Host, f.name)
	if err := s.confirm(ctx, out); err != nil {
		return err
	}
	progress := report.NewProgress(out)
	defer func() {
		progress.Step("Cleaning up")
		if left := f.remove(context.WithoutCancel(ctx)); left != nil {
			if err != nil {
				fmt.Fprintln(out, "The storm ended early:", err)
			}
			// On its own, so that an interrupt does not hide it.
			err = fmt.Errorf("the clean-up failed, so run \"kubectl delete namespace %s\": %w", f.name, left)
		}
	}()
	progress.Step("Creating the objects")
	tokens, err := f.create(ctx, s.Agents, s.Pods)
	if err != nil {
		return err
	}
	return s.send(ctx, out, progress, config, f.name, tokens)
}

func (s Storm) loadConfig() (*rest.Config, error) {
	if s.Kubeconfig == "" {
		return nil, errors.New("--kubeconfig must name the file of a test cluster")
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: s.Kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	// Unlike the deferred loader, this never falls back on the cluster that it runs in.
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, s.Context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config.QPS = -1
	return config, nil
}

func (s Storm) announce(out io.Writer, server, name string) {
	fmt.Fprintf(out, `This storm can take down the control plane at %q. Use a test cluster.

It will create:
  - the namespace %s, with a service account, a lease and %s pods that are never scheduled
  - a ClusterRole and a ClusterRoleBinding of the same name, which let that account list all pods
  - a token of that account for each agent, which ends with its pod or after an hour

Then %s agents will each list all pods of the cluster every %s, for %s.
Afterwards, or on Ctrl-C, it deletes what it created.

`, server, name, report.Count(s.Agents+s.Pods), report.Count(s.Agents), s.Interval, s.Duration)
}

func (s Storm) confirm(ctx context.Context, out io.Writer) error {
	if s.Confirmed {
		return nil
	}
	fmt.Fprint(out, `Type "yes" to go on: `)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.Input).ReadString('\n') // no input is no consent
		answer <- strings.TrimSpace(line)
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case text := <-answer:
		if text != "yes" {
			return ErrDeclined
		}
		return nil
	}
}
