package watches

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// serveWatcher tells a person why a block has ended the watch. An informer learns that when
// it watches again, but "kubectl get --watch" would just exit.
func (r *Registry) serveWatcher(w http.ResponseWriter, req *exchange.Request, watch *Watch, next exchange.Handler) {
	stream := &lineWriter{ResponseWriter: w}
	req.CanSuspend = false
	next(stream, req)
	plain := w.Header().Get("Content-Type") == runtime.ContentTypeJSON && w.Header().Get("Content-Encoding") == ""
	if req.Status != http.StatusOK || !plain || stream.midLine || req.WantsIndentation() {
		return
	}
	if refusal := r.Blocked(watch.Sender); refusal != nil {
		refusal.WriteEvent(w)
	}
}

// A lineWriter knows whether it stands between two events in JSON.
type lineWriter struct {
	http.ResponseWriter
	midLine bool
}

func (l *lineWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		l.midLine = p[len(p)-1] != '\n'
	}
	return l.ResponseWriter.Write(p)
}

// Unwrap gives later stages the client's other controls.
func (l *lineWriter) Unwrap() http.ResponseWriter { return l.ResponseWriter }
