package keeper

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// A GET of historyPath, with since in RFC 3339, is answered with a History message.
const (
	historyPath    = "/v1/history"
	maxHistorySize = 32 << 20
)

// Know names every other replica that can be asked for its history, and may ask for this one's.
func (k *Keepers) Know(replicas []Peer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.replicas = replicas
}

func (k *Keepers) trusted() []Peer {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Concat(k.peers, k.replicas)
}

// HistoryOf asks another replica for its own, over the connection that seats are asked for on.
func (k *Keepers) HistoryOf(ctx context.Context, replica Peer, since time.Time) ([]byte, error) {
	target := url.URL{Scheme: "https", Host: replica.Address, Path: historyPath, RawQuery: url.Values{"since": {since.UTC().Format(time.RFC3339Nano)}}.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := k.client.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err := verify(response.TLS, []Peer{replica}); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d, as a release without history does", response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxHistorySize))
}

func (k *Keepers) tellHistory(w http.ResponseWriter, r *http.Request) {
	since, err := time.Parse(time.RFC3339Nano, r.URL.Query().Get("since"))
	if err != nil {
		http.Error(w, "since cannot be read", http.StatusBadRequest)
		return
	}
	history, err := k.history(r.Context(), since)
	if err != nil {
		panic(http.ErrAbortHandler) // it has gone, or given up
	}
	_, _ = w.Write(history) // fails only if it has gone
}
