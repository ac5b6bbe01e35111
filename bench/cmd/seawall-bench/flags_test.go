package main

import (
	"strings"
	"testing"
)

func TestBadSizesNameTheFlagAndItsRange(t *testing.T) {
	for args, want := range map[string]string{
		"list-storm --nodes=0":         `"--nodes" flag: want a count from 1 to 5000`,
		"up --nodes=many":              `"--nodes" flag: want a count from 1 to 5000`,
		"list-storm --duration=1h":     `"--duration" flag: want a duration from 1s to 10m0s`,
		"list-storm --interval=1":      `"--interval" flag: want a duration from 1s to 1m0s`,
		"list-storm --routes=direct,x": `"--routes" flag: want all, or any of direct,tuned,one-seat,seawall,shared,mirror`,
		"informers --pods=0":           `"--pods" flag: want a count from 1 to 50000`,
	} {
		root := newRootCommand()
		root.SetArgs(strings.Fields(args))
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", args, err, want)
		}
	}
}
