package watches

import (
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
)

func (r *Registry) serveStream(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	open := r.countStream(req.Client, 1)
	defer r.countStream(req.Client, -1)
	if open > r.maxStreams && req.Enforce(r.tooManyStreams.Reason) {
		r.tooManyStreams.Write(w, req)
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
