package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// Serve answers the other replicas until ctx ends.
func (k *Keepers) Serve(ctx context.Context, listener net.Listener) {
	routes := http.NewServeMux()
	routes.HandleFunc(http.MethodPost+" "+seatPath, k.holdSeat)
	routes.HandleFunc(http.MethodGet+" "+historyPath, k.tellHistory)
	server := &http.Server{
		Handler: routes, TLSConfig: k.identity.tlsConfig(k.trusted), ReadHeaderTimeout: patience,
		ErrorLog: slog.NewLogLogger(k.log.Handler(), slog.LevelDebug), ConnState: new(strangers).track,
	}
	server.Protocols, server.HTTP2 = http2Only()
	defer k.client.transport.CloseIdleConnections()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ServeTLS(listener, "", ""); ctx.Err() == nil {
		k.log.Error("no longer keeping seats for the other replicas", "error", err)
	}
}

func (k *Keepers) holdSeat(w http.ResponseWriter, r *http.Request) {
	var asked wireClaim
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxClaimSize)).Decode(&asked); err != nil {
		http.Error(w, "the claim cannot be read", http.StatusBadRequest)
		return
	}
	grant, err := k.seats.take(r.Context(), asked.claim())
	switch {
	case errors.Is(err, fairqueue.ErrFull):
		w.WriteHeader(http.StatusTooManyRequests)
	case errors.Is(err, fairqueue.ErrTimeout):
		w.WriteHeader(http.StatusRequestTimeout)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		defer grant.Release()
		if grant.Waited {
			w.Header().Set(waitedHeader, "true")
		}
		if http.NewResponseController(w).Flush() == nil {
			<-r.Context().Done()
		}
	}
}
