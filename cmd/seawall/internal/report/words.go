package report

import (
	"fmt"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/view"
)

// outcomes are in the order in which they are shown.
var outcomes = []struct{ name, words string }{
	{"forwarded", "forwarded"}, {"cached", "cached"}, {"mirrored", "mirrored"}, {"would-cache", "would be cached"}, {"would-mirror", "would be mirrored"},
	{"delayed", "delayed"}, {"would-delay", "would be delayed"}, {"refused", "refused"}, {"would-refuse", "would be refused"}, {"abandoned", "abandoned"},
}

var meanings = map[string]string{
	"storm":             "it is part of a storm",
	"queue-heavy-loads": "its heavy loads wait for a seat",
	"queue-light-loads": "its LISTs wait for a seat", // only in stored history
	"queue-work":        "its requests wait for a seat",
	"queue-timeout":     "it waited too long for a seat",
	"queue-full":        "too many were waiting",
	"client-rate":       "one client passed --client-qps",
	"watch-limit":       "one client has too many watches",
	"block":             "it is blocked",
	"block-review":      "the subject of its review is blocked",
	"block-lookup":      "its token could not be looked up while a block or lockdown was in force",
	"lockdown":          "the cluster is locked down",
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) }

func seconds(s float64) string {
	switch {
	case s == 0:
		return "-"
	case s < 1:
		return fmt.Sprintf("%.0f ms", s*1000)
	}
	return view.Figure(s) + " s"
}

// Span says which time it covers, and from which source.
func (r *Report) Span() string {
	if r.From.IsZero() {
		return "no time"
	}
	span := fmt.Sprintf("%s to %s UTC (%s), %s", stamp(r.From), stamp(r.Until), r.Until.Sub(r.From).Round(time.Second), r.Source)
	if r.Replicas > 1 {
		span += ", " + view.Count(r.Replicas, "replica")
	}
	return span
}

// Words sums a tally up.
func (t Tally) Words() string {
	var parts []string
	for _, outcome := range outcomes {
		if count := t.Outcomes[outcome.name]; count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", outcome.words))
		}
	}
	words := fmt.Sprintf("%s, cost %s", view.Count(t.Requests, "request"), view.Figure(t.Cost)+" s")
	if t.Bytes > 0 {
		words += ", " + view.Figure(float64(t.Bytes)) + " bytes"
	}
	if t.WrittenBytes > 0 {
		words += ", " + view.Figure(float64(t.WrittenBytes)) + " bytes written"
	}
	if t.UpstreamErrors > 0 {
		words += ", " + view.Count(t.UpstreamErrors, "upstream error")
	}
	if len(parts) > 0 {
		words += ": " + strings.Join(parts, ", ")
	}
	return words
}

// What says how many met the outcome.
func (h Hindrance) What() string {
	words := h.Outcome
	for _, outcome := range outcomes {
		if outcome.name == h.Outcome {
			words = outcome.words
		}
	}
	return fmt.Sprintf("%d of %d %s", h.Requests, h.Of, words)
}

// Why has the reason as metrics and the manual name it, and its meaning.
func (h Hindrance) Why() string {
	switch {
	case h.Regardless:
		return h.Reason + ": enforcing makes no difference"
	case h.Rule != "":
		return fmt.Sprintf("%s: rule %s", h.Reason, h.Rule)
	case meanings[h.Reason] != "":
		return h.Reason + ": " + meanings[h.Reason]
	}
	return h.Reason
}

// Waits is empty if none waited.
func (h Hindrance) Waits() string {
	if h.LongestWait < time.Millisecond.Seconds() {
		return ""
	}
	return fmt.Sprintf("%s on average, %s at most", seconds(h.MeanWait), seconds(h.LongestWait))
}

// When says from when, and for how long.
func (h Hindrance) When() string { return during(h.First, h.Last) }

func during(first, last time.Time) string {
	return fmt.Sprintf("%s, for %s", stamp(first), max(last.Sub(first).Round(time.Second), time.Second))
}

// A Fact is a line about a storm.
type Fact struct{ Label, Value string }

// Facts leaves out what is not known.
func (s Storm) Facts() (facts []Fact) {
	when := fmt.Sprintf("%s, named after %s", during(s.Start, s.End), s.Named.Sub(s.Start).Round(time.Second))
	if s.Ongoing {
		when += ", not over at the end"
	}
	var light string
	if s.Light.Requests > 0 {
		light = fmt.Sprintf("%s, %d failed; half under %s, 99%% under %s", view.Count(s.Light.Requests, "light request"), s.Light.Failed, seconds(s.Light.P50), seconds(s.Light.P99))
	}
	for _, fact := range []Fact{
		{"Owner", view.Owner(s.owner)}, {"When", when}, {"Peak", fmt.Sprintf("cost %s s/s, %s", view.Figure(s.PeakCost), view.Count(s.Clients, "client"))}, {"In all", s.Total.Words()},
		{"Agents", strings.Join(s.UserAgents, ", ")}, {"Pods", strings.Join(s.Pods, ", ")}, {"Nodes", strings.Join(s.Nodes, ", ")}, {"Others", light},
	} {
		if fact.Value != "" {
			facts = append(facts, fact)
		}
	}
	return facts
}

// Words sums a use up.
func (u Use) Words() string {
	return fmt.Sprintf("%.0f%% of all cost: %s s, %s from %s, %s s/s in its costliest minute",
		100*u.Share, view.Figure(u.Total.Cost), view.Count(u.Total.Requests, "request"), view.Count(u.Clients, "client"), view.Figure(u.PeakCost))
}
