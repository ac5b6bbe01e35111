package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestAStalledLogCollectorHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		collector, out := io.Pipe()
		q := newLogQueue(out)
		for i := range 2 * mostQueuedLogLines {
			fmt.Fprintln(q, i)
		}
		go func() {
			q.flush()
			out.Close()
		}()
		got, _ := io.ReadAll(collector)
		if lines := strings.Count(string(got), "\n"); !strings.HasPrefix(string(got), "0\n1\n") || lines < mostQueuedLogLines || lines > mostQueuedLogLines+1 {
			t.Errorf("%d lines came, from %.10q on", lines, got)
		}
	})
}
