package suite

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/perf/benchfmt"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// results has the samples of Go benchmarks, by name and then by unit.
type results map[string]map[string]report.Samples

func (r *run) hotPaths(ctx context.Context) ([]report.Section, error) {
	found := results{}
	for dir, pattern := range map[string]string{
		"bench/cachebench":               "^Benchmark(Read|Mixed)$/digest",
		"proxy/internal/stage/identity":  "^BenchmarkTokenHit$",
		"proxy/internal/stage/admission": "^BenchmarkUncontended$",
	} {
		if err := r.goTest(ctx, dir, found, "-run=^$", "-bench="+pattern, "-benchtime=21x"); err != nil {
			return nil, err
		}
	}
	var figures []report.Figure
	// Each benchmark reports its peers' speed as a multiple of its own ns/op.
	against := func(measure, name, metric, peer string, factor float64) {
		ours, theirs := found[name]["ns/op"], report.Samples{}
		for i, ratio := range found[name][metric] {
			theirs = append(theirs, ratio*ours[i])
		}
		figures = append(figures, report.Against(measure, report.Nanoseconds, ours, theirs, peer, report.AsFast(factor)))
	}
	allocations := func(measure, name string, most float64) {
		figures = append(figures, report.Figure{Measure: measure, Unit: report.Plain, Ours: found[name]["allocs/call"], Target: report.AtMost(most)})
	}
	for _, load := range []struct{ name, measure string }{{"Read", "Cache read"}, {"Mixed", "Cache 90/10 mix"}} {
		for _, entries := range []int{1000, 10_000, 100_000} {
			name, measure := load.name+"/digest/"+strconv.Itoa(entries), load.measure+", "+report.Digits(float64(entries))+" entries"
			against(measure, name, "x-lru", "golang-lru", 10)
			against(measure, name, "x-otter", "otter", 2)
		}
	}
	allocations("Allocations for a cache read", "Read/digest/10000", 0)
	against("Hit on a 1 KB token, hashing included", "TokenHit", "x-kubernetes", "Kubernetes' token cache", 2)
	against("Admission, uncontended", "Uncontended", "x-queueset", "queueset", 10)
	allocations("Allocations for an admission", "Uncontended", 1)
	for _, f := range figures {
		if len(f.Ours) != r.Rounds || f.Peer != "" && len(f.Theirs) != r.Rounds {
			return nil, fmt.Errorf("the Go benchmarks gave no figure for %q", f.Measure)
		}
	}
	return []report.Section{{
		Title: "Hot paths",
		Method: fmt.Sprintf("These are Go benchmarks, each run %s, in which seawall and its peers take short turns. "+
			"The caches are full, have lifetimes, and are asked from every core for 32-byte keys in a Zipf distribution of skew 0.99; times are wall time over all operations. "+
			"The mix overwrites a key in one operation of ten. Tokens and admission run on one goroutine. Admission takes a seat and gives it back, with its metrics.", r.Repeats()),
		Table: report.TableOf(figures...),
	}}, nil
}

func (r *run) goTest(ctx context.Context, dir string, into results, flags ...string) error {
	root, err := controlplane.Checkout()
	if err != nil {
		return err
	}
	r.Progress.Step("  " + dir)
	cmd := exec.CommandContext(ctx, "go", append([]string{"test", "-count=" + strconv.Itoa(r.Rounds)}, flags...)...)
	cmd.Dir = filepath.Join(root, dir)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("benchmark %s: %w\n%s", dir, err, output)
	}
	return into.read(output)
}

func (into results) read(output []byte) error {
	reader := benchfmt.NewReader(bytes.NewReader(output), "go test")
	for reader.Scan() {
		result, ok := reader.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		name, _, _ := strings.Cut(result.Name.String(), "-") // the number of cores
		if into[name] == nil {
			into[name] = map[string]report.Samples{}
		}
		for _, v := range result.Values {
			if v.OrigUnit != "" {
				v.Value, v.Unit = v.OrigValue, v.OrigUnit
			}
			into[name][v.Unit] = append(into[name][v.Unit], v.Value)
		}
	}
	return reader.Err()
}
