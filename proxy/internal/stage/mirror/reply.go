package mirror

import (
	"bufio"
	"cmp"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/uuid"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// servedHeader marks an answer from memory.
const servedHeader = "Seawall-Mirror"

// A reply is one request that a proved copy is about to answer.
type reply struct {
	*Mirror
	*query
	w     http.ResponseWriter
	req   *exchange.Request
	entry *copies.Entry
	copy  *follow.Copy
	form  wire.Form

	// These are set once it has begun.
	caller  *exchange.Caller
	auditID string
	out     *pacedWriter
}

// A selection is what a load returns.
type selection struct {
	revision int64
	objects  []*wire.Object
	// bytes is their size as items, and left the number of candidates for later pages.
	bytes int
	left  int64
}

// selectSeated waits for a seat if the selection is large, and then takes it anew, so that
// a request holds no objects while it waits.
func (r *reply) selectSeated() (_ selection, seat *fairqueue.Seat, why exchange.Reason) {
	picked, why := r.selectNow()
	if why != "" || picked.bytes < largeAnswer {
		return picked, nil, why
	}
	seat, refusal := r.egress.admit(r.req)
	if refusal != nil {
		refusal.Write(r.w, r.req)
		return selection{}, nil, refused
	}
	picked, why = r.selectNow()
	return picked, seat, why
}

func (r *reply) selectNow() (picked selection, why exchange.Reason) {
	r.egress.compute(r.req, func() {
		var state store.Snapshot
		if state, why = r.state(); why != "" {
			return
		}
		picked.revision = state.Revision
		picked.objects, picked.left = state.Select(r.selector, r.from, r.limit)
		for _, o := range picked.objects {
			picked.bytes += r.form.ItemSize(o)
		}
	})
	return picked, why
}

func (r *reply) state() (store.Snapshot, exchange.Reason) {
	state := r.copy.Store.Latest()
	held := state.Revision >= r.revision
	if r.freshness == exact {
		state, held = r.copy.Store.At(r.revision)
	}
	if !held {
		return state, noRevision
	}
	return state, ""
}

// begin makes the last checks, since the waits may have outlasted the apiserver's word or
// met a block. If they pass it sends the headers, and end must follow.
func (r *reply) begin(header http.Header) exchange.Reason {
	req := r.req
	r.caller = r.config.Allowed(req)
	if refusal := r.config.Recheck(req); refusal != nil {
		refusal.Write(r.w, req)
		return refused
	}
	r.auditID = cmp.Or(exchange.Clip(req.Header.Get("Audit-Id")), string(uuid.NewUUID()))
	switch {
	case r.caller == nil:
		return unauthorized
	case !isFreshEnough(r.copy, req):
		return noProof
	case !r.audit(auditv1.StageRequestReceived):
		return noAudit
	}
	header.Set("Content-Type", r.form.ContentType(r.watch))
	header.Set("Cache-Control", "no-cache, private")
	header.Set("Audit-Id", r.auditID)
	header.Set(servedHeader, string(exchange.Mirrored))
	header["Warning"] = slices.Clone(r.copy.Warnings)
	for name, values := range header {
		if len(values) > 0 {
			r.w.Header()[name] = values
		}
	}
	r.record(req, exchange.Mirrored)
	r.entry.Served()
	r.entry.Used(copies.MemberOf(req))
	req.Mirroring()
	r.w.WriteHeader(http.StatusOK)
	r.out = r.egress.writerFor(r.w, req)
	return ""
}

// isFreshEnough is false also for a copy that has been dropped since its proof.
func isFreshEnough(c *follow.Copy, req *exchange.Request) bool {
	return c.Proved().After(req.Arrived.Add(-mostStale))
}

func (r *reply) audit(stage auditv1.Stage) bool {
	return r.config.Audit.Record(stage, r.auditID, r.caller, r.req)
}

func (r *reply) end() {
	r.out.guardTheRest()
	r.audit(auditv1.StageResponseComplete)
}

// send gives write a buffer, and passes all of it on. An answer that breaks off is reset, so
// that it cannot look whole.
func (r *reply) send(write func(*bufio.Writer) error) {
	buffer := buffers.Get().(*bufio.Writer)
	buffer.Reset(r.out)
	defer func() {
		buffer.Reset(nil)
		buffers.Put(buffer)
	}()
	if write(buffer) != nil || buffer.Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}
