package forward

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// isHopByHop names the headers that are about one connection.
func isHopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

func dropHopByHop(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return isHopByHop(name) })
}

// outboundOf leaves req as it is. The headers that Connection names stay, credentials
// and impersonation among them, because the apiserver would heed them.
func outboundOf(req *exchange.Request) *http.Request {
	out := req.Request.WithContext(req.Context())
	out.URL, out.Header = new(*req.URL), maps.Clone(req.Header)
	out.Body, out.Trailer, out.Close = nil, nil, false
	dropHopByHop(out.Header)
	if httpguts.HeaderValuesContainsToken(req.Header["Te"], "trailers") {
		out.Header["Te"] = []string{"trailers"}
	}
	if _, ok := out.Header["User-Agent"]; !ok {
		out.Header["User-Agent"] = []string{""} // or Go would send its own
	}
	complete(out, req)
	return out
}

// complete makes the changes that every forwarded request needs.
func complete(out *http.Request, req *exchange.Request) {
	// The audit log believes these two.
	out.Header["X-Forwarded-For"] = []string{req.Source.Addr().String()}
	delete(out.Header, "X-Real-Ip")
	// Under their usual spelling, these let Go's transport repeat a write.
	for _, usual := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := out.Header[usual]; ok {
			delete(out.Header, usual)
			out.Header[strings.ToLower(usual)] = values
		}
	}
	if payload := req.Payload; payload != nil {
		delete(out.Header, "Expect") // already answered
		out.ContentLength, out.TransferEncoding, out.Body = int64(len(payload)), nil, nil
		if len(payload) > 0 {
			out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(payload)), nil }
			out.Body, _ = out.GetBody()
		}
	}
}

// cleanResponse removes what was meant for seawall's connection.
func cleanResponse(header http.Header) {
	for _, list := range header["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(textproto.TrimString(name))
		}
	}
	dropHopByHop(header)
}

// addAll keeps what earlier stages have set.
func addAll(to, from http.Header, prefix string) {
	for name, values := range from {
		if had := to[prefix+name]; had != nil {
			values = append(had, values...)
		}
		to[prefix+name] = values
	}
}
