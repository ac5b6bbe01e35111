package admission

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/window"
)

// abandonedFor is the apiserver's own timeout, after which it works on no request.
const abandonedFor = time.Minute

// A seated request keeps its seat for as long as the apiserver works on it.
type seated struct {
	window        *window.Window
	seat, counted *fairqueue.Seat
	need          fairqueue.Need
	// renew is nil if its price cannot change.
	renew func() fairqueue.Need
	began time.Time
	// atClient is how long its answer has waited for its reader.
	atClient atomic.Int64
	left     atomic.Bool
}

func (s *seated) serve(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	s.began = time.Now()
	// The apiserver ends these with their client, and an upload cannot go on without it.
	lasts := req.Kind == exchange.Watch || req.Kind == exchange.Stream || req.Unbuffered()
	switch {
	case req.Load != nil:
		s.followLoad(req)
	case lasts:
		req.OnResponse(func(*http.Response) { s.seat.Release(); s.counted.Release() })
	}
	if !lasts && !req.Aggregated && req.Enforced() && req.Context().Err() == nil {
		defer outlastClient(req)()
	}
	defer func() {
		switch {
		case req.Status/100 != 2 || lasts || req.Load != nil: // only what was authorized may hold the window
			s.seat.Release()
		case req.Kind == exchange.Write:
			s.leave(req.Price.Events)
		default:
			s.leave(0)
		}
	}()
	next(w, req)
}

func (s *seated) currentNeed() fairqueue.Need {
	if s.renew != nil {
		return s.renew()
	}
	return s.need
}

func (s *seated) leave(events time.Duration) {
	s.left.Store(true)
	s.window.Leave(s.seat, s.currentNeed(), s.worked(), events)
}

func (s *seated) worked() time.Duration {
	return time.Since(s.began) - time.Duration(s.atClient.Load())
}

// outlastClient has the answer read to its end, since the apiserver works on when a client hangs up.
func outlastClient(req *exchange.Request) (end func()) {
	original := req.Request
	ctx, cancel := context.WithCancel(context.WithoutCancel(original.Context()))
	unlink := context.AfterFunc(original.Context(), func() {
		late := time.AfterFunc(abandonedFor, cancel)
		context.AfterFunc(ctx, func() { late.Stop() })
	})
	if req.Request = original.WithContext(ctx); req.Load != nil && req.Price.Heavy() {
		// At the client's timeout the apiserver would answer 504, and work on unseen.
		if _, err := time.ParseDuration(req.URL.Query().Get("timeout")); err == nil {
			req.DropTimeout()
		}
	}
	return func() {
		unlink()
		cancel()
		req.Request = original
	}
}

// followLoad keeps the seat until the collection has come through, since the apiserver encodes it
// as it goes.
func (s *seated) followLoad(req *exchange.Request) {
	load := req.Load
	load.OnDelivered(func(exchange.Delivery) { s.leave(0) })
	load.OnGrown(func(int64) { s.seat.Reweigh(s.currentNeed()) })
	req.OnResponse(func(response *http.Response) {
		if response.StatusCode == http.StatusOK {
			response.Body = &readerTimer{ReadCloser: response.Body, seated: s, price: s.currentNeed().Work}
		}
	})
}

// A readerTimer parks a load that waits for its reader for longer than its price and its time at the
// apiserver. Between two reads, the forwarder writes to the client.
type readerTimer struct {
	io.ReadCloser
	seated     *seated
	price      time.Duration
	handedOver time.Time
	park       *time.Timer
}

func (r *readerTimer) Read(p []byte) (int, error) {
	s := r.seated
	if s.left.Load() {
		return r.ReadCloser.Read(p)
	}
	if r.park != nil {
		r.park.Stop()
		s.atClient.Add(int64(time.Since(r.handedOver)))
	}
	n, err := r.ReadCloser.Read(p)
	r.handedOver = time.Now()
	if lead := r.price + s.worked() - time.Duration(s.atClient.Load()); r.park == nil {
		r.park = time.AfterFunc(lead, s.seat.Park)
	} else {
		r.park.Reset(lead)
	}
	return n, err
}
