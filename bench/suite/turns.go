package suite

import (
	"fmt"
	"slices"
	"time"

	"seawall.dev/seawall/bench/report"
)

// samplesPerRound gives what is quick to measure more repeats than the rest.
const samplesPerRound = 3

// inTurns measures each contender once per repeat, and starts each repeat with
// another. The result has the samples of each.
func inTurns(repeats int, contenders []int, measure func(which int) (float64, error)) (results [len(names)]report.Samples, err error) {
	for repeat := range repeats {
		for i := range contenders {
			which := contenders[(repeat+i)%len(contenders)]
			value, err := measure(which)
			if err != nil {
				return results, fmt.Errorf("%s: %w", names[which], err)
			}
			results[which] = append(results[which], value)
		}
	}
	return results, nil
}

var everyProxy = []int{seawall, haproxy, reverseProxy}

// againstPeers makes a row for each of the other proxies.
func againstPeers(measure string, u report.Unit, results [len(names)]report.Samples, ofHAProxy, ofReverseProxy report.Target) []report.Figure {
	return []report.Figure{
		report.Against(measure, u, results[seawall], results[haproxy], names[haproxy], ofHAProxy),
		report.Against(measure, u, results[seawall], results[reverseProxy], names[reverseProxy], ofReverseProxy),
	}
}

// inShortTurns averages several turns for each sample, because a machine's speed can
// change within a second. It leaves out a first sample, which fills caches and heaps.
func (r *run) inShortTurns(contenders []int, measure func(which int) (float64, error)) ([len(names)]report.Samples, error) {
	results, err := inTurns((1+r.Rounds*samplesPerRound)*r.TurnsPerSample, contenders, measure)
	for which, turns := range results {
		results[which] = r.averaged(turns)
	}
	return results, err
}

func (r *run) averaged(turns report.Samples) (all report.Samples) {
	for group := range slices.Chunk(turns[min(r.TurnsPerSample, len(turns)):], r.TurnsPerSample) {
		all = append(all, sum(group)/float64(r.TurnsPerSample))
	}
	return all
}

func (r *run) turns() string {
	return fmt.Sprintf("%d samples, each the mean of %d turns of %g s", r.Rounds*samplesPerRound, r.TurnsPerSample, r.Turn.Seconds())
}

func (r *run) sampleTime() time.Duration { return time.Duration(r.TurnsPerSample) * r.Turn }
