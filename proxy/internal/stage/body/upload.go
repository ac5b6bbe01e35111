package body

import (
	"bytes"
	"io"
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// uploadCharge is what an upload can keep in memory, however long it is: its start,
// an HTTP/2 stream's window and the buffers that copy it.
const uploadCharge = 320 << 10

// isUpload reports whether a body may be past the apiserver's limit, which does not
// cover what it passes to another server. A delete's body has options that rules read.
func isUpload(req *exchange.Request) bool {
	return req.Aggregated && req.Kind == exchange.Write && req.Method != http.MethodDelete &&
		(req.ContentLength < 0 || req.ContentLength > maxSize)
}

// passOn holds only the start of an upload, and leaves the rest to be forwarded as it arrives.
func (b *Buffer) passOn(req *exchange.Request, start []byte) (*fairqueue.Seat, *status.Refusal) {
	reserved, refusal := b.reserve(req, uploadCharge)
	if refusal != nil {
		return nil, refusal
	}
	// net/http goes by its own request's body to tell whether all of it was read.
	req.Request = req.Request.WithContext(req.Context())
	req.Header.Del("Expect") // already answered
	req.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), req.Body), req.Body}
	return reserved, nil
}
