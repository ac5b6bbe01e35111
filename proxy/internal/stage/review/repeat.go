package review

import (
	"bytes"
	"net/http"
	"strconv"
	"unsafe"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
)

// maxRepeatSize has room for a usual reply, without its token.
const maxRepeatSize = 2 << 10

// A repeat is the reply that a hit was given, so that the very same request need not be decoded
// again. It adds no authority: it is used only while its answer would be.
type repeat struct {
	question  credential.Digest
	answer    *answer
	mediaType string
	// The reply echoes the token, which is not kept. It goes between these two, from that part of the request.
	before, after        []byte
	tokenStart, tokenEnd int
}

// repeatKey digests all that decodeQuestion reads.
func repeatKey(req *exchange.Request) credential.Digest {
	payload := unsafe.String(unsafe.SliceData(req.Payload), len(req.Payload)) // only read, so a token is never copied
	return credential.Sum("review request", req.URL.Path, req.URL.RawQuery, req.Header.Get("Content-Type"), req.Header.Get("Accept"),
		strconv.FormatBool(req.WantsIndentation()), payload)
}

// repeat reports whether it has answered a request that passed bypassBeforeDecoding, while there is no block.
func (c *Cache) repeat(w http.ResponseWriter, req *exchange.Request, key credential.Digest) bool {
	r, known := c.memory.repeats.Get(key)
	kind, ttl := kindOf(req), c.memory.ttl()
	if !known || !c.mayAsk(req.Caller, kind, ttl) || c.memory.answer(r.question, ttl) != r.answer {
		return false
	}
	c.results[kind][hit].Inc()
	req.Cached = true
	writeReply(w, req, r.mediaType, r.before, req.Payload[r.tokenStart:r.tokenEnd], r.after)
	return true
}

// keepRepeat does nothing unless the token stands in both as it is, and can be cut out of the reply.
func (m *memory) keepRepeat(q *question, a *answer, payload, reply []byte) {
	r := &repeat{question: q.key, answer: a, mediaType: q.output.MediaType, before: reply}
	if q.token != nil {
		token := []byte(q.token.Spec.Token)
		defer clear(token)
		var echoed bool
		r.before, r.after, echoed = bytes.Cut(reply, token)
		r.tokenStart = bytes.Index(payload, token)
		if r.tokenEnd = r.tokenStart + len(token); !echoed || r.tokenStart < 0 || bytes.Contains(r.after, token) {
			return
		}
	}
	// An answer for all nodes is not found under the question's own key.
	if len(r.before)+len(r.after) <= maxRepeatSize && m.answer(q.key, m.ttl()) == a {
		r.before, r.after = bytes.Clone(r.before), bytes.Clone(r.after)
		m.repeats.Set(q.request, r, m.ttl())
	}
}
