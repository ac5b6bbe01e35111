package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

var buffersSeed = flag.Uint64("buffers-seed", 1, "varies the requests of TestNoClientReceivesAnothersBytes")

// A markedClient fills all that it stores and sends with its own mark, so that any few bytes tell whose they are.
type markedClient struct {
	mark     string
	others   []string
	protocol protocol
	id       controlplane.Identity
	to       controlplane.Endpoint
	kept     *client
	requests map[string]markedRequest
}

type markedRequest struct {
	request
	// The whole answer holds text so many times.
	text   string
	copies int
	// fromMemory says that seawall can answer by itself.
	fromMemory bool
}

// A conduct is how a client treats one request.
type conduct string

const (
	readsAtOnce        conduct = "reads at once"
	readsSlowly        conduct = "reads slowly"
	resetsWhileSending conduct = "resets while sending"
	resetsWhileReading conduct = "resets while reading"
	hangsUp            conduct = "hangs up"
)

var conducts = []conduct{readsAtOnce, readsSlowly, resetsWhileSending, resetsWhileReading, hangsUp}

// Between them, the requests use every pool: h2's chunks, drafts, batches and workers, forward's
// buffers, the mirror's buffers and deflaters, and the encodings of reviews.
func newMarkedRequests(t *testing.T, mark string) map[string]markedRequest {
	const objects = 4
	// Together the large objects are worth gzip. A small answer is held until its handler returns.
	fill := func(bytes int) string { return strings.Repeat(mark, bytes/len(mark)) }
	small, large := fill(500), fill(40<<10)
	path := "/api/v1/namespaces/" + newNamespace(t, shared) + "/services"
	create := func(query, name, text string) request {
		return post(path+query, runtime.ContentTypeJSON, fmt.Appendf(nil, `{"metadata":{"name":%q,"annotations":{"text":%q}},"spec":{"clusterIP":"None"}}`, name, text))
	}
	admin := connect(t, shared.APIServers[0].Endpoint, shared.Admin)
	for i := range objects {
		admin.expect(t, http.StatusCreated, create("", fmt.Sprint("large-", i), large))
	}
	t.Cleanup(func() {
		deleted, err := admin.try(context.WithoutCancel(t.Context()), request{method: http.MethodDelete, path: path})
		check(t, errors.Join(err, deleted.is(http.StatusOK)))
	})
	list, watch := path+"?resourceVersion=0", path+"?resourceVersion=0&watch=1"
	review := func(mediaType, text string) request {
		return accessReview(mediaType, authorizationv1.SubjectAccessReviewSpec{User: mark, Extra: map[string]authorizationv1.ExtraValue{"text": {text}}, ResourceAttributes: &getPods})
	}
	requests := map[string]markedRequest{
		"GET":         {get(path + "/large-0"), large, 1, false},
		"small write": {create("?dryRun=All", "new", small), small, 1, false},
		"large write": {create("?dryRun=All", "new", large), large, 1, false},
		// The mirror leaves a parameter that it does not know to the apiserver.
		"forwarded LIST":  {get(list + "&unknown"), large, objects, false},
		"forwarded watch": {get(watch + "&unknown"), large, objects, false},
		"mirrored LIST":   {get(list), large, objects, true},
		"gzipped LIST":    {get(list).with("Accept", runtime.ContentTypeProtobuf).with("Accept-Encoding", "gzip"), large, objects, true},
		"mirrored watch":  {get(watch), large, objects, true},
		"small review":    {review(runtime.ContentTypeJSON, small), small, 1, true},
		"large review":    {review(runtime.ContentTypeProtobuf, large), large, 1, true},
	}
	for name, r := range requests {
		r.request = r.with("Audit-Id", mark) // which is echoed
		requests[name] = r
	}
	return requests
}

// connect gives a stream so small a window that seawall waits for it with a buffer in hand.
func (m *markedClient) connect(t *testing.T) *client {
	c := connectOver(t, m.protocol, m.to, m.id)
	c.transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 6 << 10}
	return c
}

// exchange returns whether the answer came from seawall's memory, and an error if a byte of it is wrong.
func (m *markedClient) exchange(ctx context.Context, c *client, r markedRequest, how conduct, random *rand.Rand) (fromMemory bool, _ error) {
	ctx, reset := context.WithTimeout(ctx, patience)
	defer reset()
	var socket net.Conn
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { socket = got.Conn.(*tls.Conn).NetConn() }}
	if how == resetsWhileSending {
		trace.WroteHeaders = reset
	}
	limit := random.IntN(len(r.text) * r.copies)
	in, err := c.open(httptrace.WithClientTrace(ctx, trace), r.request)
	if how == resetsWhileSending && err != nil {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer in.Body.Close()

	got := response{code: in.StatusCode, header: in.Header}
	whole, piece := how == readsAtOnce || how == readsSlowly, make([]byte, 8<<10)
	watching := strings.Contains(r.path, "watch=")
	for events := 0; err == nil && (whole || len(got.body) <= limit) && (!watching || events < r.copies); {
		if how == readsSlowly {
			time.Sleep(time.Millisecond)
		}
		var n int
		n, err = in.Body.Read(piece)
		got.body, events = append(got.body, piece[:n]...), events+bytes.Count(piece[:n], []byte("\n"))
	}
	if how == hangsUp {
		socket.Close()
	}
	if err != nil && !errors.Is(err, io.EOF) && how != resetsWhileSending {
		return false, err
	}
	return mirrored(got.header) || got.cached(), m.judge(r, got, whole)
}

func (m *markedClient) judge(r markedRequest, got response, whole bool) error {
	var inflateErr error
	if got.header.Get("Content-Encoding") == "gzip" {
		var member *gzip.Reader
		if member, inflateErr = gzip.NewReader(bytes.NewReader(got.body)); inflateErr == nil {
			got.body, inflateErr = io.ReadAll(member)
		}
	}
	received := fmt.Sprint(got.header) + string(got.body)
	for _, other := range m.others {
		if at := strings.Index(received, other); at >= 0 {
			return fmt.Errorf("it received bytes of %s: %.100q", other, received[max(0, at-40):])
		}
	}
	if got.code/100 != 2 || got.header.Get("Audit-Id") != m.mark {
		return fmt.Errorf("got %s with %v", got, got.header)
	}
	if copies := bytes.Count(got.body, []byte(r.text)); whole && (copies != r.copies || inflateErr != nil) {
		return errors.Join(fmt.Errorf("its own text came %d times, want %d", copies, r.copies), inflateErr)
	}
	return nil
}

// sendEveryWay sends r with each conduct, in a random order, and reports whether any answer came from memory.
func (m *markedClient) sendEveryWay(t *testing.T, r markedRequest, random *rand.Rand) (fromMemory bool) {
	for _, i := range random.Perm(len(conducts)) {
		c, how := m.kept, conducts[i]
		if how == hangsUp { // the client's other requests must not fail with it
			c = m.connect(t)
		}
		served, err := m.exchange(t.Context(), c, r, how, random)
		if err != nil {
			t.Errorf("%s %s over %s: %v", m.mark, how, m.protocol, err)
			break // a garbled watch may never end
		}
		fromMemory = fromMemory || served
	}
	return fromMemory
}

func TestNoClientReceivesAnothersBytes(t *testing.T) {
	const streamsOfEach = 2
	s := startMirror(t, shared, controlplane.SeawallOptions{Flags: []string{"--mirror=services", longTTL}}, 2)
	var clients []*markedClient
	for i, p := range []protocol{http2, http2, http2, http2, http2, http2, http1, http1} {
		m := &markedClient{mark: fmt.Sprint("mark-", i, "."), protocol: p, to: s.Endpoint}
		m.id, m.requests = newUser(t, shared, m.mark, "system:masters"), newMarkedRequests(t, m.mark)
		m.kept = m.connect(t)
		for _, other := range clients {
			m.others, other.others = append(m.others, other.mark), append(other.others, m.mark)
		}
		clients = append(clients, m)
	}
	last := clients[len(clients)-1]
	for _, name := range []string{"mirrored LIST", "gzipped LIST"} { // each has a copy of its own
		eventually(t, func() error {
			listed := last.kept.do(t, last.requests[name].request)
			return cmp.Or(listed.isMirrored(), last.judge(last.requests[name], listed, true))
		})
	}

	// All send the same kind of request at once, so that they compete for the same pool.
	seeds := rand.New(rand.NewPCG(*buffersSeed, 0))
	for _, name := range slices.Sorted(maps.Keys(last.requests)) {
		t.Run(name, func(t *testing.T) {
			var streams sync.WaitGroup
			var fromMemory atomic.Bool
			for _, m := range slices.Repeat(clients, streamsOfEach) {
				random := rand.New(rand.NewPCG(seeds.Uint64(), 0))
				streams.Go(func() {
					if m.sendEveryWay(t, m.requests[name], random) {
						fromMemory.Store(true)
					}
				})
			}
			streams.Wait()
			if got, want := fromMemory.Load(), last.requests[name].fromMemory; got != want {
				t.Errorf("answered from memory: %v, want %v", got, want)
			}
		})
	}
}
