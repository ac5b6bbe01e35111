package usage

import (
	"cmp"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

const (
	// A client keeps its last question in each row, and more while there is room.
	maxQuestions          = 16
	clientUsesPerQuestion = 4
	// These bound the keys that are kept of one selector.
	maxKeys, maxKeysSize = 8, 256
	// maxOptionsSize is far more than the options of a delete take.
	maxOptionsSize = 4 << 10
)

// A question is what a rule can see of a request, its sender aside.
type question struct {
	policy.Request
	method string
	last   time.Time
}

// mayBeForced says that the question is known only once the body has been read.
func mayBeForced(req *exchange.Request) bool {
	return req.Method == http.MethodDelete || req.Info.Subresource == "eviction"
}

// isForced takes a large body for one that cannot be read. Decoding it could take a
// hundred times its size, which no budget covers.
func isForced(req *exchange.Request) bool {
	if len(req.Payload) > maxOptionsSize {
		return true
	}
	seen, _ := policyinput.Of(req)
	return seen.Force
}

func (q *question) isAskedBy(req *exchange.Request, force bool) bool {
	info := req.Info
	if !info.IsResourceRequest {
		return q.Path == info.Path && q.Verb == info.Verb
	}
	return q.Name == cmp.Or(info.Name, req.SelectedName) && q.Namespace == info.Namespace && q.Force == force && q.method == req.Method &&
		q.Verb == info.Verb && q.APIGroup == info.APIGroup && q.Resource == info.Resource && q.Subresource == info.Subresource &&
		slices.Equal(q.FieldSelectorKeys, req.FieldKeys) && slices.Equal(q.LabelSelectorKeys, req.LabelKeys)
}

// ask notes a request. The caller holds the row's mutex.
func (s *clientUse) ask(req *exchange.Request, cost time.Duration, force bool, now time.Time, room *atomic.Int64) {
	for i := range s.questions {
		if q := &s.questions[i]; q.isAskedBy(req, force) {
			q.Cost, q.last = cost, now
			return
		}
	}
	place := s.placeFor(req.Info.Namespace, room)
	asked := policyinput.OfHead(req)
	asked.User, asked.Groups, asked.UserAgent, asked.Cost, asked.Force = "", nil, "", cost, force
	*place = question{detached(asked, &place.Request), keep(place.method, req.Method), now}
}

// placeFor gives up the oldest question, or rather one of the same namespace, so
// that many names in one namespace hide no other.
func (s *clientUse) placeFor(namespace string, room *atomic.Int64) *question {
	if held := len(s.questions); held == 0 || held < maxQuestions && room.Load() > 0 {
		room.Add(-int64(min(held, 1)))
		s.questions = append(s.questions, question{})
		return &s.questions[held]
	}
	place := &s.questions[0]
	for i := range s.questions {
		q := &s.questions[i]
		if same := q.Namespace == namespace; same == (place.Namespace == namespace) && q.last.Before(place.last) || same && place.Namespace != namespace {
			place = q
		}
	}
	return place
}

// forget drops old questions, unless they may be those of open watches.
func (s *clientUse) forget(now time.Time) (freed int64) {
	if s.watches > 0 {
		return 0
	}
	extra := max(len(s.questions)-1, 0)
	s.questions = slices.DeleteFunc(s.questions, func(q question) bool { return now.Sub(q.last) > clientMemory })
	if freed = int64(extra - max(len(s.questions)-1, 0)); freed > 0 {
		s.questions = slices.Clone(s.questions)
	}
	return freed
}

// detached returns r with bounded text that shares no request's memory.
func detached(r policy.Request, old *policy.Request) policy.Request {
	r.Verb, r.Path, r.APIGroup = keep(old.Verb, r.Verb), keep(old.Path, r.Path), keep(old.APIGroup, r.APIGroup)
	r.Resource, r.Subresource = keep(old.Resource, r.Resource), keep(old.Subresource, r.Subresource)
	r.Namespace, r.Name = keep(old.Namespace, r.Namespace), keep(old.Name, r.Name)
	r.FieldSelectorKeys, r.NegatedFieldKeys = clipKeys(r.FieldSelectorKeys, r.NegatedFieldKeys)
	r.LabelSelectorKeys, r.NegatedLabelKeys = clipKeys(r.LabelSelectorKeys, r.NegatedLabelKeys)
	return r
}

func keep(old, text string) string {
	if old == text {
		return old
	}
	return exchange.Clip(text)
}

func clipKeys(keys, negated []string) (kept, keptNegated []string) {
	left := maxKeysSize
	for _, key := range keys[:min(len(keys), maxKeys)] {
		if len(key) > left {
			continue
		}
		key, left = strings.Clone(key), left-len(key)
		kept = append(kept, key)
		if _, found := slices.BinarySearch(negated, key); found {
			keptNegated = append(keptNegated, key)
		}
	}
	return kept, keptNegated
}

// Requests yields each client of each row, with what it asked there of late. The
// slice lasts until the next one.
func (t *Table) Requests() iter.Seq2[ClientUse, []policy.Request] {
	return func(yield func(ClientUse, []policy.Request) bool) {
		var requests []policy.Request
		for _, r := range t.snapshot() {
			r.mu.Lock()
			clients := slices.Collect(maps.Keys(r.clients))
			r.mu.Unlock()
			for _, client := range clients {
				var seen ClientUse
				if seen, requests = r.requestsOf(client, requests[:0]); len(requests) > 0 && !yield(seen, requests) {
					return
				}
			}
		}
	}
}

func (r *row) requestsOf(client exchange.Client, requests []policy.Request) (ClientUse, []policy.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.clients[client]
	if seen == nil {
		return ClientUse{}, requests
	}
	sender, stormed := policyinput.OfSender(seen.Sender), r.table.now().Sub(seen.stormed) < clientMemory
	for _, q := range seen.questions {
		q.User, q.Groups, q.Level, q.UserAgent, q.Source, q.Storm = sender.User, sender.Groups, sender.Level, sender.UserAgent, sender.Source, stormed
		requests = append(requests, q.Request)
	}
	return ClientUse{seen.Sender, client, seen.watches}, requests
}
