package body

import (
	"bytes"
	"io"
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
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

// readStart holds only the start of an upload, and leaves the rest to be forwarded as
// it arrives. One that proves short is held whole, like any other body.
func (b *Buffer) readStart(req *exchange.Request) (reserved int64, _ *status.Refusal) {
	start, err := io.ReadAll(io.LimitReader(req.Body, freeSize+1))
	switch {
	case err != nil:
		return 0, refusalFor(err)
	case len(start) <= freeSize:
		req.Payload = start
		return 0, nil
	case req.Exempt():
	case b.reserve(req, uploadCharge):
		reserved = uploadCharge
	default:
		return 0, noBudget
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
