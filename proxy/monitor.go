package proxy

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"
)

// monitorServer's health is seawall's own. If it followed the upstreams', their
// outage would take every replica out of service too.
func (s *Server) monitorServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.started.Load() || s.draining.Load() {
			http.Error(w, "starting or shutting down", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second, ErrorLog: s.serverLog()}
}

// serverLog takes net/http's complaints, which any stranger can cause at will.
func (s *Server) serverLog() *log.Logger {
	return log.New(&throttledLog{log: s.log, limit: rate.NewLimiter(1, 10)}, "", 0)
}

type throttledLog struct {
	log   *slog.Logger
	limit *rate.Limiter
}

func (t *throttledLog) Write(line []byte) (int, error) {
	switch text := string(bytes.TrimSpace(line)); {
	case bytes.HasPrefix(line, []byte("http: panic")), bytes.HasPrefix(line, []byte("http2: panic")):
		t.log.Error("request panicked", "error", text)
	case t.limit.Allow():
		t.log.Info("connection failed", "error", text)
	}
	return len(line), nil
}
