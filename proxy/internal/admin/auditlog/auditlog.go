// Package auditlog reads an apiserver's audit log as the requests that it tells of, in the order
// in which they arrived.
//
// A log has up to three events for a request, each written when a stage ends. So events are held
// for as long as a request can take, and memory depends on the rate of requests alone.
package auditlog

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
)

const (
	// window is a little more than the apiserver gives a request.
	window = 65 * time.Second
	// maxHeld shortens the window where requests are very many. A long one counts as several.
	maxHeld, bytesOfOne = 250_000, 512
)

// A File is one log. It may be gzipped.
type File struct {
	Name string
	io.Reader
}

// A Request is what a log tells of one.
type Request struct {
	Arrived              time.Time
	Verb, URI, UserAgent string
	// User is shared between requests, so it is read only.
	User   *user.DefaultInfo
	Source netip.Addr
	// Impersonated is empty if it acted as itself.
	Impersonated string
	// Code is zero if the log does not say.
	Code int
	// Took is how long it ran, if Ended.
	Took  time.Duration
	Ended bool
	// Lost says that the log went on for long, and told of no answer.
	Lost bool
}

// Weight is how many usual requests take as much memory.
func (r *Request) Weight() int { return 1 + (len(r.URI)+len(r.UserAgent))/bytesOfOne }

// A requestID includes the time, since a client may choose its audit ID and use it again.
type requestID struct {
	audit   uint64
	arrived int64
}

type held struct {
	Request
	id requestID
}

type byArrival []*held

func (h byArrival) Len() int           { return len(h) }
func (h byArrival) Less(i, j int) bool { return h[i].id.arrived < h[j].id.arrived }
func (h byArrival) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byArrival) Push(x any)        { *h = append(*h, x.(*held)) }

func (h *byArrival) Pop() any {
	last := (*h)[len(*h)-1]
	(*h)[len(*h)-1], *h = nil, (*h)[:len(*h)-1]
	return last
}

// An orderer joins the stages of each request, and lets requests go once none can precede them.
type orderer struct {
	each    func(*Request)
	waiting byArrival
	weight  int
	byID    map[requestID]*held
	// latest is the last time of writing, and passed the arrival of the last request let go.
	latest, passed time.Time
	// logs says which stages the log's policy keeps.
	logs                       [stages]bool
	requests, moved, misplaced int
}

// Read passes each request of the files on, and returns what it could not use, in words.
func Read(ctx context.Context, files []File, each func(*Request)) (gaps []string, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o := &orderer{each: each, byID: map[requestID]*held{}}
	gaps, err := merge(ctx, files, o.add)
	if err != nil {
		return nil, err
	}
	for len(o.waiting) > 0 {
		o.release(false)
	}
	if o.misplaced > o.requests/10 {
		return nil, errors.New("the events are not in order of time: sort them, or give the log of each apiserver as a file of its own")
	}
	if o.misplaced > 0 {
		gaps = append(gaps, fmt.Sprintf("Requests left out, for being over a minute out of order: %d.", o.misplaced))
	}
	if o.moved > 0 {
		gaps = append(gaps, fmt.Sprintf("Requests that count later than they arrived, since they were logged only long after: %d.", o.moved))
	}
	return gaps, nil
}

func (o *orderer) add(e *event) {
	if e.written.After(o.latest) {
		o.latest = e.written
	}
	o.logs[e.stage] = true
	h := o.byID[e.id]
	if h == nil {
		h = o.hold(e)
	}
	if h != nil && e.stage != received {
		h.Code = e.Code
	}
	if h != nil && e.stage == complete {
		h.Took, h.Ended = max(e.written.Sub(e.Arrived), 0), true
	}
	for len(o.waiting) > 0 && o.latest.Sub(o.waiting[0].Arrived) > window {
		o.release(true)
	}
	for o.weight > maxHeld {
		o.release(false)
	}
}

// hold returns nil for an event that adds no request.
func (o *orderer) hold(e *event) *held {
	h := &held{e.Request, e.id}
	late := e.Arrived.Before(o.passed) || o.latest.Sub(e.Arrived) > window
	switch {
	case !late:
	case o.latest.Sub(e.written) > window:
		if e.stage == complete {
			o.misplaced++
		}
		return nil
	case e.stage != received && o.logs[received], e.stage == complete && o.logs[started] && e.longRunning():
		return nil // an earlier stage stood for it, or it began before the log
	default:
		o.moved++
		if h.Arrived = o.latest.Add(-window); o.passed.After(h.Arrived) {
			h.Arrived = o.passed
		}
	}
	o.byID[h.id], o.weight = h, o.weight+h.Weight()
	heap.Push(&o.waiting, h)
	return h
}

func (o *orderer) release(overdue bool) {
	h := heap.Pop(&o.waiting).(*held)
	delete(o.byID, h.id)
	o.weight -= h.Weight()
	if h.Arrived.Before(o.passed) {
		h.Arrived = o.passed
	}
	o.passed, h.Lost = h.Arrived, overdue && h.Code == 0 && !h.Ended
	o.requests++
	o.each(&h.Request)
}
