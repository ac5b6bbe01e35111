package watches

import (
	"fmt"
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// maxStreams bounds one client's, since each may take an upstream connection.
const maxStreams = 1000

var tooManyStreams = status.TooManyRequests("stream-limit", fmt.Sprintf(
	"seawall: this client already has %d exec, log, port-forward or proxied requests open. Close some.", maxStreams))

func (r *Registry) serveStream(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	open := r.countStream(req.Client, 1)
	defer r.countStream(req.Client, -1)
	if open > maxStreams && req.Enforce(tooManyStreams.Reason) {
		tooManyStreams.Write(w, req)
		return
	}
	next(w, req)
}

func (r *Registry) countStream(client exchange.Client, change int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams[client] += change
	if r.streams[client] == 0 {
		delete(r.streams, client)
	}
	return r.streams[client]
}
