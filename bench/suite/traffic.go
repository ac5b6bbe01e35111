package suite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// inFlight keeps the machine busy.
const inFlight = 80

// A call is a request, and the least that its answer must hold.
type call struct {
	method, path string
	protobuf     []byte
	answerBytes  int64
}

func get(path string, answerBytes int64) calls {
	return func(int) call { return call{method: http.MethodGet, path: path, answerBytes: answerBytes} }
}

// calls returns what the client with that number sends.
type calls func(client int) call

// clients have a connection each. They decode nothing, so that they leave the
// machine to the servers.
type clients struct {
	url  string
	http []*http.Client
	next atomic.Int64 // whose turn it is
}

func connect(ctx context.Context, to controlplane.Endpoint, ids []controlplane.Identity) (*clients, error) {
	c := &clients{url: to.URL}
	return c, c.add(ctx, to, ids)
}

func (c *clients) add(ctx context.Context, to controlplane.Endpoint, ids []controlplane.Identity) error {
	first := len(c.http)
	for _, id := range ids {
		client, err := to.HTTPClient(id)
		if err != nil {
			return err
		}
		c.http = append(c.http, client)
	}
	return load.ForEach(ctx, len(ids), func(ctx context.Context, i int) error { return c.send(ctx, first+i, get("/version", 0)) })
}

// open fails unless the answer is a success, since a refusal is cheap and would
// flatter a proxy.
func (c *clients) open(ctx context.Context, client int, sent call) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, sent.method, c.url+sent.path, bytes.NewReader(sent.protobuf))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {"application/json, */*"}, "User-Agent": {"seawall-bench"}}
	if sent.protobuf != nil {
		request.Header.Set("Accept", "application/vnd.kubernetes.protobuf, */*")
		request.Header.Set("Content-Type", "application/vnd.kubernetes.protobuf")
	}
	response, err := c.http[client].Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices || response.ProtoMajor != 2 {
		defer response.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return nil, fmt.Errorf("%s %s: %s %s: %q", sent.method, sent.path, response.Proto, response.Status, reason)
	}
	return response.Body, nil
}

func (c *clients) send(ctx context.Context, n int, what calls) error {
	client := n % len(c.http)
	sent := what(client)
	body, err := c.open(ctx, client, sent)
	if err != nil {
		return err
	}
	defer body.Close()
	size, err := io.Copy(io.Discard, body)
	if err == nil && size < sent.answerBytes {
		err = fmt.Errorf("%s %s: got %d bytes, want %d", sent.method, sent.path, size, sent.answerBytes)
	}
	return err
}

// A drive sends requests for a time, and returns how many.
type drive func(ctx context.Context, c *clients, d time.Duration) (int, error)

// backToBack keeps so many requests in flight, from all clients in turn.
func backToBack(workers int, what calls) drive {
	return func(ctx context.Context, c *clients, d time.Duration) (int, error) {
		ctx, cancel := context.WithTimeout(ctx, d+time.Minute)
		defer cancel()
		group, ctx := errgroup.WithContext(ctx)
		first, end := c.next.Load(), time.Now().Add(d)
		for range workers {
			group.Go(func() (err error) {
				for err == nil && time.Now().Before(end) {
					err = c.send(ctx, int(c.next.Add(1)), what)
				}
				return err
			})
		}
		err := group.Wait()
		return int(c.next.Load() - first), err
	}
}

// steadily spaces the requests of all clients evenly.
func steadily(perSecond int, what calls) drive {
	return func(ctx context.Context, c *clients, d time.Duration) (int, error) {
		var outcomes load.Recorder
		schedule := load.Schedule{Clients: len(c.http), Every: time.Duration(len(c.http)) * time.Second / time.Duration(perSecond), For: d}
		schedule.Measure(ctx, &outcomes, load.Timeout, func(ctx context.Context, turn load.Turn) error { return c.send(ctx, turn.Client, what) })
		summary := outcomes.Summary()
		for _, failures := range summary.Failures {
			return 0, errors.New(failures.First)
		}
		return summary.Sent, ctx.Err()
	}
}

// medianLatency pauses after each request, so that the next finds the servers asleep.
func (c *clients) medianLatency(ctx context.Context, d time.Duration, what calls) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, d+time.Minute)
	defer cancel()
	var latencies report.Samples
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Millisecond) {
		start := time.Now()
		if err := c.send(ctx, len(latencies), what); err != nil {
			return 0, err
		}
		latencies = append(latencies, float64(time.Since(start)))
	}
	return latencies.Median(), nil
}

// watch opens count watches, spread over the clients. They last until ctx ends, and
// stillOpen fails if one did not.
func (c *clients) watch(ctx context.Context, count int, path string) (stillOpen func() error, err error) {
	var early atomic.Pointer[error]
	err = load.ForEach(ctx, count, func(_ context.Context, i int) error {
		body, err := c.open(ctx, i%len(c.http), call{method: http.MethodGet, path: path})
		if err == nil {
			go func() {
				defer body.Close()
				_, err := body.Read(make([]byte, 1))
				early.Store(&err)
			}()
		}
		return err
	})
	return func() error {
		if cause := early.Load(); cause != nil {
			return fmt.Errorf("a watch ended early: %w", *cause)
		}
		return nil
	}, err
}

// cpuPerRequest returns each server's CPU time for one request of a drive.
func cpuPerRequest(run func() (int, error), servers ...controlplane.Meter) ([]float64, error) {
	spent := make([]float64, len(servers))
	add := func(sign float64) error {
		for i, server := range servers {
			sofar, err := server.CPUTime()
			if err != nil {
				return err
			}
			spent[i] += sign * float64(sofar)
		}
		return nil
	}
	if err := add(-1); err != nil {
		return nil, err
	}
	requests, err := run()
	if err != nil {
		return nil, err
	}
	err = add(1)
	for i := range spent {
		spent[i] /= float64(requests)
	}
	return spent, err
}
