package mirror

import (
	"bufio"
	"cmp"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/mirror/audit"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/pack"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// servedHeader marks an answer from memory.
const servedHeader = "Seawall-Mirror"

// A reply is one request that a proved copy is about to answer.
type reply struct {
	*Mirror
	*query
	recipient
	// stale says that no apiserver answers, so that the copy is not proved.
	stale bool
}

func (m *Mirror) replyTo(w http.ResponseWriter, req *exchange.Request, q *query, e *copies.Entry, c *follow.Copy) *reply {
	return &reply{Mirror: m, query: q, recipient: recipient{w: w, req: req, entry: e, copy: c, form: c.Kind.Form(q.metadataOnly), pacer: m.egress}}
}

func (r *reply) serve() exchange.Reason {
	if r.form.Replay = r.watch; r.watch {
		return r.serveWatch()
	}
	return r.serveList()
}

// A recipient is the part of a reply that an open watch keeps.
type recipient struct {
	w     http.ResponseWriter
	req   *exchange.Request
	entry *copies.Entry
	copy  *follow.Copy
	form  wire.Form
	pacer *egress

	// trail is set once it has begun.
	trail *audit.Trail
	// member is nil unless it is a watch that is gzipped.
	member *pack.Member
	// paced is nil while a watch is idle.
	paced *pacedWriter
}

func (r *recipient) out() *pacedWriter {
	if r.paced == nil {
		r.paced = r.pacer.writerFor(r.w, r.req)
	}
	return r.paced
}

// recheck follows a wait, which may have outlasted the apiserver's word or met a block.
// It returns the caller, or else what has become of the request.
func (r *reply) recheck() (*exchange.Caller, exchange.Reason) {
	caller, why := r.authorize(r.w, r.req)
	if caller == nil {
		return nil, why
	}
	if refusal := r.config.Recheck(r.req); refusal != nil {
		refusal.Write(r.w, r.req)
		return nil, refused
	}
	if !r.stale && !r.copy.Current(r.req.Arrived.Add(-mostStale)) { // as when it was dropped since its proof
		return nil, noProof
	}
	return caller, ""
}

// begin sends the headers, once the read is in the audit log and if it may still be answered. Then end must follow.
func (r *reply) begin(gzipped bool) exchange.Reason {
	req := r.req
	caller, why := r.recheck()
	if caller == nil {
		return why
	}
	auditID := cmp.Or(exchange.Clip(req.Header.Get("Audit-Id")), string(uuid.NewUUID()))
	if r.trail = r.config.Audit.Follow(auditID, caller, req).Stale(r.stale); !r.trail.Begin() {
		return noAudit
	}
	if caller, why = r.recheck(); caller == nil {
		return why
	}
	header := http.Header{}
	if gzipped {
		header = http.Header{"Content-Encoding": {"gzip"}, "Vary": {"Accept-Encoding"}}
	}
	header.Set("Content-Type", r.form.ContentType(r.watch))
	header.Set("Cache-Control", "no-cache, private")
	header.Set("Audit-Id", auditID)
	result := exchange.Mirrored
	if r.stale {
		result = staleAnswer
		status.Warn(r.w.Header(), "seawall: no apiserver answers, so this is the state of "+r.copy.Proved().UTC().Format(time.RFC3339))
	}
	header.Set(servedHeader, string(result))
	header["Warning"] = slices.Concat(r.w.Header()["Warning"], r.copy.Warnings)
	for name, values := range header {
		if len(values) > 0 {
			r.w.Header()[name] = values
		}
	}
	r.record(req, result)
	r.entry.Served()
	r.direct = false
	r.countRequest(req, r.query)
	req.Mirroring()
	r.w.WriteHeader(http.StatusOK)
	return ""
}

func (r *reply) compress(work func()) { r.egress.compress(r.req, work) }

// refuseForNow has a storm stay away for longer, since each retry may cost the apiserver two reviews.
func refuseForNow(w http.ResponseWriter, req *exchange.Request, refusal status.Refusal) exchange.Reason {
	if req.Storming {
		refusal.RetryAfter = pool.StormRetryAfter
	}
	refusal.Write(w, req)
	return refused
}

// overstays reports whether to give up a collection that has been on its way since began. A client
// that keeps reading gets all of it, unless the old objects that it keeps alive are what seawall lacks.
func (r *reply) overstays(began time.Time) bool {
	taken := time.Since(began)
	return taken > longestWatch || taken > listTimeout && r.config.MemoryShort()
}

func (r *recipient) end() {
	out := r.out()
	out.guard.Finish(out.live)
	r.trail.Record(auditv1.StageResponseComplete)
}

// send gives write a buffer, and passes all of it on. An answer that breaks off is reset, so
// that it cannot look whole.
func (r *recipient) send(write func(*bufio.Writer) error) {
	out := r.out()
	out.awaitTurn() // first, or watchers that are woken together would hold a buffer each
	defer out.endTurn()
	buffer := buffers.Get().(*bufio.Writer)
	buffer.Reset(out)
	defer func() {
		buffer.Reset(nil)
		buffers.Put(buffer)
	}()
	if write(buffer) != nil || buffer.Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}
