// Package auditlog reads an apiserver's audit log as the requests that it tells of, in the order
// in which they arrived.
//
// A log has up to three events for a request, each written when a stage ends, and exports put them
// in any order. So all events are first sorted by their request's arrival, on disk if they are many.
// That brings each request's stages together, however long it ran.
package auditlog

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
)

// longestRequest is twice the apiserver's usual timeout. What lasts longer is a watch or a stream.
const longestRequest = 2 * time.Minute

// A File is one log. It may be gzipped.
type File struct {
	Name string
	io.Reader
}

// A Request is what a log tells of one.
type Request struct {
	Arrived              time.Time
	Verb, URI, UserAgent string
	// User is shared between requests, so it is read only. It is nil if the log does not say.
	User   *user.DefaultInfo
	Source netip.Addr
	// Impersonated is empty if it acted as itself.
	Impersonated string
	// Code is zero if the log does not say.
	Code int
	// Took is how long it ran if Ended, and otherwise how long the log went on.
	Took  time.Duration
	Ended bool
	// Waited is the part of Took that it spent in the apiserver's queue, or being authenticated and
	// authorized. The apiserver logs that only for requests that took over half a second.
	Waited time.Duration
}

// Weight is how many usual requests take as much memory.
func (r *Request) Weight() int {
	const bytesOfOne = 512
	return 1 + (len(r.URI)+len(r.UserAgent))/bytesOfOne
}

// Contents sum up the files.
type Contents struct {
	// Events were read, and Damaged ones were not.
	Events, Damaged int
	// Gaps say what was skipped, in words.
	Gaps []string

	// began is when the log is first known to have run, and ended its last time of writing.
	began, ended time.Time
}

func (c *Contents) add(e *event) {
	c.Events++
	if e.written.After(c.ended) {
		c.ended = e.written
	}
	if e.written.Sub(e.arrived) <= longestRequest && (c.began.IsZero() || e.arrived.Before(c.began)) {
		c.began = e.arrived
	}
}

// Read passes each request of the files on. It leaves out those that began long before the log.
func Read(ctx context.Context, files []File, each func(*Request)) (*Contents, error) {
	return read(ctx, files, &sorter{batchSize: 16 << 20, fanIn: 64}, each)
}

func read(ctx context.Context, files []File, sorted *sorter, each func(*Request)) (*Contents, error) {
	defer sorted.close()
	contents := new(Contents)
	if err := sorted.fill(ctx, func(add func(record []byte) error) error { return contents.decodeAll(files, add) }); err != nil {
		return nil, err
	}
	requests := newJoiner(contents, each)
	if err := sorted.each(ctx, requests.add); err != nil {
		return nil, err
	}
	requests.flush()
	return contents, nil
}

func (c *Contents) decodeAll(files []File, add func(record []byte) error) error {
	var record []byte
	for _, file := range files {
		err := c.decode(file, func(e *event) error {
			c.add(e)
			record = e.appendRecord(record[:0])
			return add(record)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	if c.Events == 0 {
		return errNoEvent
	}
	return nil
}
