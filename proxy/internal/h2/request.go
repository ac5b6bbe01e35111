package h2

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
)

// newResponse returns an error for a request that is malformed.
func (c *serverConn) newResponse(f *http2.MetaHeadersFrame) (*response, error) {
	r := &response{serverConn: c, handler: c.handler}
	r.init(&c.conn)
	req := http.Request{Proto: "HTTP/2.0", ProtoMajor: 2, Header: headerOf(f.RegularFields()), Body: http.NoBody, RemoteAddr: c.remote, TLS: c.tls}
	length, oneLength := lengthOf(req.Header)
	switch {
	case f.Truncated:
		r.handler, req.URL = http.HandlerFunc(refuseLongHeader), new(url.URL)
	case !setTarget(&req, f), hasForbiddenField(req.Header), !oneLength, f.StreamEnded() && length > 0:
		return nil, streamError(f.StreamID, http2.ErrCodeProtocol)
	}
	if r.receivedEnd = f.StreamEnded(); !r.receivedEnd {
		req.Body, req.ContentLength, r.expected = requestBody{r}, length, length
	}
	if httpguts.HeaderValuesContainsToken(req.Header["Expect"], "100-continue") {
		delete(req.Header, "Expect")
		r.owesContinue = !r.receivedEnd
	}
	if cookies := req.Header["Cookie"]; len(cookies) > 1 {
		req.Header["Cookie"] = []string{strings.Join(cookies, "; ")}
	}
	ctx, cancel := context.WithCancel(c.ctx)
	r.request, r.method, r.release = req.WithContext(ctx), req.Method, cancel
	return r, nil
}

// setTarget reports whether the pseudo-header fields make one.
func setTarget(req *http.Request, f *http2.MetaHeadersFrame) bool {
	scheme, path := f.PseudoValue("scheme"), f.PseudoValue("path")
	req.Method, req.Host, req.RequestURI = f.PseudoValue("method"), f.PseudoValue("authority"), path
	if req.Host == "" {
		req.Host = req.Header.Get("Host")
	}
	if !httpguts.ValidHeaderFieldName(req.Method) || !httpguts.ValidHostHeader(req.Host) || f.PseudoValue("protocol") != "" {
		return false
	}
	if req.Method == http.MethodConnect {
		req.URL, req.RequestURI = &url.URL{Host: req.Host}, req.Host
		return scheme == "" && path == "" && req.Host != ""
	}
	var err error
	req.URL, err = url.ParseRequestURI(path)
	return err == nil && (scheme == "https" || scheme == "http") && validPath(path)
}

func validPath(path string) bool { return strings.HasPrefix(path, "/") || path == "*" }

func hasForbiddenField(header http.Header) bool {
	for name, values := range header {
		if isConnectionSpecific(name) || name == "Te" && (len(values) > 1 || values[0] != "trailers" && values[0] != "") {
			return true
		}
	}
	return false
}

func refuseLongHeader(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "the request's headers are too large", http.StatusRequestHeaderFieldsTooLarge)
}

type requestBody struct{ r *response }

func (b requestBody) Read(p []byte) (int, error) {
	r := b.r
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	if r.owesContinue && r.err == nil {
		r.owesContinue = false
		r.inform(http.StatusContinue)
	}
	return r.read(p)
}

// inform sends an interim status without waiting for a turn, which is the writer's alone to take.
func (r *response) inform(status int) {
	d := newDraft()
	defer d.free()
	d.add(":status", strconv.Itoa(status))
	r.conn.queueFields(r.id, d.block, false)
	r.conn.controls++
	r.conn.flushSoon()
}

func (b requestBody) Close() error {
	b.r.conn.mu.Lock()
	defer b.r.conn.mu.Unlock()
	b.r.drop()
	return nil
}
