package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"seawall.dev/seawall/test/controlplane"
)

const (
	apartVariable = "SEAWALL_BENCH_HEARTBEATS"
	longestApart  = 2 * time.Hour
)

// HeartbeatsApart are [Heartbeats] in a process of their own. Beside thousands of
// busy goroutines, leases would wait for the load generator and not for the server.
type HeartbeatsApart struct {
	process *exec.Cmd
	input   io.WriteCloser
	output  *json.Decoder
}

// The process reads an order, and answers once connected. After that, its input
// starts and stops it by turns, and it answers each stop with a summary.
type apartOrder struct {
	To       controlplane.Endpoint
	Nodes    []string
	Kubelets []controlplane.Identity
}

// StartHeartbeatsApart runs this program again, whose main must begin with
// [BeHeartbeatsIfAsked]. It returns once every kubelet is connected.
func StartHeartbeatsApart(ctx context.Context, to controlplane.Endpoint, nodes []string, kubelets []controlplane.Identity) (*HeartbeatsApart, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.CommandContext(ctx, program)
	process.Env, process.Stderr = append(os.Environ(), apartVariable+"=1"), os.Stderr
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	h := &HeartbeatsApart{process: process, input: input, output: json.NewDecoder(output)}
	if _, err := h.ask(apartOrder{to, nodes, kubelets}); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// During renews the leases for as long as work lasts.
func (h *HeartbeatsApart) During(work func()) (Summary, error) {
	if err := json.NewEncoder(h.input).Encode("start"); err != nil {
		return Summary{}, err
	}
	work()
	return h.ask("stop")
}

func (h *HeartbeatsApart) ask(message any) (Summary, error) {
	var answer Summary
	err := json.NewEncoder(h.input).Encode(message)
	if err == nil {
		err = h.output.Decode(&answer)
	}
	if err != nil {
		return Summary{}, fmt.Errorf("ask the process of the heartbeats: %w", err)
	}
	return answer, nil
}

// Close ends the process, and with it the kubelets' connections.
func (h *HeartbeatsApart) Close() error { return errors.Join(h.input.Close(), h.process.Wait()) }

// BeHeartbeatsIfAsked returns at once, but in a process that StartHeartbeatsApart
// began. That one exits when its input ends.
func BeHeartbeatsIfAsked() {
	if os.Getenv(apartVariable) == "" {
		return
	}
	if err := beHeartbeats(context.Background(), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)); err != nil {
		fmt.Fprintln(os.Stderr, "heartbeats:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func beHeartbeats(ctx context.Context, input *json.Decoder, output *json.Encoder) error {
	var order apartOrder
	if err := input.Decode(&order); err != nil {
		return err
	}
	kubelets, err := Connect(ctx, order.To, order.Kubelets)
	if err != nil {
		return err
	}
	heartbeats, err := Heartbeats(ctx, kubelets, order.Nodes)
	if err != nil {
		return err
	}
	for summary := (Summary{}); ; {
		if err := output.Encode(summary); err != nil || !input.More() {
			return err
		}
		if err := input.Decode(new(string)); err != nil {
			return err
		}
		var leases Recorder
		stop := make(chan struct{})
		go func() {
			defer close(stop)
			_ = input.Decode(new(string)) // the end of the input stops it too
		}()
		heartbeats.Run(ctx, &leases, longestApart, stop)
		<-stop
		summary = leases.Summary()
	}
}
