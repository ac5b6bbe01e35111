package history

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

const (
	maxSamples = 5
	// maxActiveStorms bounds the storms that are recorded at once, and in one minute.
	maxActiveStorms = 50
	// leadIn is how many seconds from before its naming count towards a storm.
	leadIn = 10
)

type stormKey struct {
	workload string
	shape    exchange.Shape
}

// An activeStorm has not ended yet.
type activeStorm struct {
	*policyv1.PastStorm
	// sinceLast has other clients' light requests since the storm's last request. They count only if it sends another.
	sinceLast *policyv1.LightRequests
}

// A second is what one tick drained.
type second struct {
	from, until *timestamppb.Timestamp
	drained     []usage.Totals
	rows        []*policyv1.Totals // the same, as messages
	light       *policyv1.LightRequests
}

// followStorms takes the storms of the moment, and the second that has just been drained.
func (r *Recorder) followStorms(storms []storm.Storm, latest second) {
	r.recent = append(r.recent[max(0, len(r.recent)-leadIn+1):], latest)
	storms = storms[:min(len(storms), maxActiveStorms)]
	ended, fresh := r.storms, false
	r.storms = map[stormKey]*activeStorm{}
	active := make([]*activeStorm, len(storms))
	for i, s := range storms {
		key := stormKey{s.Workload, s.Shape}
		f := ended[key]
		if delete(ended, key); f == nil {
			f, fresh = &activeStorm{sinceLast: new(policyv1.LightRequests), PastStorm: &policyv1.PastStorm{
				Workload: exchange.Text(s.Workload), Shape: s.Shape.String(), Named: latest.until, Ongoing: true, Tally: new(policyv1.Tally), Light: new(policyv1.LightRequests),
			}}, true
		}
		f.PeakCost, f.Clients = max(f.PeakCost, s.Cost), max(f.Clients, uint32(s.Clients))
		f.Owner = cmp.Or(OwnerMessage(s.Owner), f.Owner)
		r.storms[key], active[i] = f, f
	}
	if fresh {
		for _, past := range r.recent[:len(r.recent)-1] {
			r.addSecond(storms, active, past, func(f *activeStorm) bool { return f.Named == latest.until })
		}
	}
	r.addSecond(storms, active, latest, func(*activeStorm) bool { return true })
	for _, f := range active {
		if f.Start == nil { // the table has no row of its own for it
			f.Start, f.End = f.Named, f.Named
		}
	}
	for _, f := range ended {
		if f.Ongoing = false; len(r.ended) < maxActiveStorms {
			r.ended = append(r.ended, f.PastStorm)
		}
	}
}

// addSecond adds a second to the storms that chosen picks.
func (r *Recorder) addSecond(storms []storm.Storm, active []*activeStorm, s second, chosen func(*activeStorm) bool) {
	if len(storms) == 0 {
		return
	}
	for n, row := range s.drained {
		i := storm.Covering(storms, row.Workload, row.Shape, row.Storming)
		if i < 0 || !chosen(active[i]) {
			continue
		}
		f := active[i]
		f.Start, f.End = earlier(f.Start, s.from), s.until
		addTally(f.Tally, s.rows[n].Tally, true)
		for _, seen := range r.config.Usage.Sample(row.Workload, row.Shape, maxSamples) {
			sample(f.PastStorm, seen)
		}
	}
	for _, f := range active {
		if !chosen(f) || f.Start == nil {
			continue
		}
		if addLight(f.sinceLast, s.light); f.End == s.until {
			addLight(f.Light, f.sinceLast)
			f.sinceLast.Reset()
		}
	}
}

func sample(s *policyv1.PastStorm, seen usage.ClientUse) {
	extra := seen.Caller.User.Extra
	s.UserAgents = withSamples(s.UserAgents, seen.UserAgent)
	s.Pods = withSamples(s.Pods, extra[serviceaccount.PodNameKey]...)
	s.Nodes = withSamples(s.Nodes, extra[serviceaccount.NodeNameKey]...)
	if seen.Caller.IsNode() {
		s.Nodes = withSamples(s.Nodes, seen.Client.Name)
	}
}

func withSamples(samples []string, more ...string) []string {
	for _, name := range more {
		if len(samples) == maxSamples {
			break
		}
		if name = exchange.Text(exchange.Clip(name)); name != "" && !slices.Contains(samples, name) {
			samples = append(samples, name)
		}
	}
	return samples
}

func alike(a, b *policyv1.PastStorm) bool { return a.Workload == b.Workload && a.Shape == b.Shape }

// joinStorms adds another replica's part. Each has already counted the clients of all.
func joinStorms(sum, part *policyv1.PastStorm) {
	sum.Start, sum.Named, sum.End = earlier(sum.Start, part.Start), earlier(sum.Named, part.Named), later(sum.End, part.End)
	sum.Ongoing, sum.PeakCost, sum.Clients = sum.Ongoing || part.Ongoing, sum.PeakCost+part.PeakCost, max(sum.Clients, part.Clients)
	sum.UserAgents, sum.Pods, sum.Nodes = withSamples(sum.UserAgents, part.UserAgents...), withSamples(sum.Pods, part.Pods...), withSamples(sum.Nodes, part.Nodes...)
	sum.Owner = cmp.Or(sum.Owner, part.Owner)
	addTally(sum.Tally, part.Tally, true)
	addLight(sum.Light, part.Light)
}
