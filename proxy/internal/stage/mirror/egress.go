package mirror

import (
	"bufio"
	"context"
	"errors"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

const (
	// pieceSize is what one turn writes. A turn that outlasts turnTime is waiting for its
	// client, and no longer counts.
	pieceSize, turnTime = 128 << 10, 2 * time.Millisecond
	// A large answer needs one of a few seats, so that under overload some finish instead
	// of all being late. One whose writes have taken answerTime has a slow client.
	largeAnswer, answersPerTurn, answerTime = 1 << 20, 8, 2 * time.Second
	// Watchers that are woken together gather events for flushCost each before they send
	// again, and at most for mostGathering.
	flushCost, mostGathering = 200 * time.Microsecond, time.Second
)

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, pieceSize) }}

// egress bounds what the mirror takes of seawall's processors and network. However many
// clients it serves, only a few of its goroutines can run at once, so a lease waits behind
// a few pieces at most.
type egress struct {
	turns                       int
	started                     time.Time
	answers, writing, computing *fairqueue.Pool
	queue                       pool.Queue
	bandwidth                   *rate.Limiter
	slowReaders                 *stall.SlowReaders
	sent                        prometheus.Counter
}

func newEgress(config Config, registry prometheus.Registerer) *egress {
	e := &egress{
		started: time.Now(), turns: max(1, config.Processors/2), queue: config.Queue, slowReaders: config.SlowReaders, bandwidth: rate.NewLimiter(rate.Inf, 0),
		sent: promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: "seawall_mirror_sent_bytes_total", Help: "Bytes of mirrored answers, as they are sent."}),
	}
	if config.Bandwidth > 0 {
		e.bandwidth = rate.NewLimiter(rate.Limit(config.Bandwidth), max(pieceSize, int(config.Bandwidth/100)))
	}
	newPool := func(seats int, config fairqueue.Config) *fairqueue.Pool {
		config.Shares, config.Limits = exchange.Shares(), fairqueue.Limits{Seats: float64(seats), Guaranteed: config.Limits.Guaranteed}
		return fairqueue.New(config)
	}
	e.answers = newPool(e.turns*answersPerTurn, fairqueue.Config{
		Limits: fairqueue.Limits{Guaranteed: float64(e.turns * answersPerTurn)}, MaxQueued: config.Queue.MaxLength, MaxWait: config.Queue.MaxWait,
	})
	// An answer that has begun cannot be refused. Each request has one place in these queues at most.
	const endless = 1 << 30
	e.writing = newPool(e.turns, fairqueue.Config{MaxQueued: endless, MaxWait: time.Hour})
	e.computing = newPool(e.turns, fairqueue.Config{MaxQueued: endless, MaxWait: time.Hour})
	registry.MustRegister(e.answers.Collector("mirror", func(level int) string { return exchange.Level(level).String() }))
	return e
}

func (e *egress) setShares(shares []int) {
	for _, p := range []*fairqueue.Pool{e.answers, e.writing, e.computing} {
		p.SetShares(shares)
	}
}

var busy = status.TooManyRequests("mirror-busy", "seawall: more LISTs are asked for than it can send from memory. "+
	"Watch instead of polling, accept gzip, or narrow it, as with fieldSelector=spec.nodeName=<your node>.")

// admit waits for a large answer's seat, and returns nil if it gets none.
func (e *egress) admit(req *exchange.Request) *fairqueue.Seat {
	claim := pool.ClaimOf(req)
	if req.Load.Rank != exchange.Continuation {
		// The newest goes first. Under overload the oldest is about to give up, and would waste its answer.
		claim.Rank = math.MaxInt - int(req.Arrived.Sub(e.started).Milliseconds())
	}
	claim.Stay = e.queue.Hold(req)
	seat, _ := e.answers.Acquire(req.Context(), claim)
	return seat
}

// awaitProcessor returns a turn for work that waits for nothing, or nil if none comes in time.
func (e *egress) awaitProcessor(req *exchange.Request) *fairqueue.Seat {
	ctx, cancel := context.WithTimeout(req.Context(), e.queue.MaxWait)
	defer cancel()
	turn, _ := e.computing.Acquire(ctx, pool.ClaimOf(req))
	return turn
}

// compress does such work even for a client that has left, since others may be waiting for it.
func (e *egress) compress(req *exchange.Request, work func()) {
	seat, _ := e.computing.Acquire(context.Background(), pool.ClaimOf(req))
	defer seat.Release()
	work()
}

// gathering returns how long one of so many watchers should let events gather.
func (e *egress) gathering(watchers int) time.Duration {
	return min(time.Duration(watchers-1)*flushCost/time.Duration(e.turns), mostGathering)
}

// A pacedWriter writes to a client in turns.
type pacedWriter struct {
	egress *egress
	claim  fairqueue.Claim
	to     http.ResponseWriter
	client *http.ResponseController
	guard  *stall.Guard
	turn   *fairqueue.Seat
	// seat, if not nil, is parked once the writes have taken answerTime.
	seat    *fairqueue.Seat
	writing time.Duration
	// live has each piece sent on at once.
	live bool
	// abandon, if not nil, is asked before each piece whether to give up.
	abandon func() bool
}

var errAbandoned = errors.New("the answer was given up")

func (e *egress) writerFor(w http.ResponseWriter, req *exchange.Request) *pacedWriter {
	p := &pacedWriter{egress: e, claim: pool.ClaimOf(req), to: w, client: http.NewResponseController(w), live: req.Kind == exchange.Watch}
	p.claim.ParkAfter = turnTime
	if p.guard = stall.ForResponse(p.client); p.live {
		p.guard.Extend(req.Context(), e.slowReaders, req.Client.Workload)
	}
	return p
}

func (p *pacedWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		piece := data[written:min(len(data), written+pieceSize)]
		if p.abandon != nil && p.abandon() {
			return written, errAbandoned
		}
		err = p.writePiece(piece)
		written += len(piece)
	}
	return written, err
}

// awaitTurn takes no context, since a watch that is ended still has its last event to send.
func (p *pacedWriter) awaitTurn() {
	if p.turn == nil {
		time.Sleep(p.egress.bandwidth.ReserveN(time.Now(), 0).Delay()) // until what was sent is paid for
		p.turn, _ = p.egress.writing.Acquire(context.Background(), p.claim)
	}
}

func (p *pacedWriter) endTurn() {
	p.turn.Release()
	p.turn = nil
}

func (p *pacedWriter) writePiece(piece []byte) error {
	p.awaitTurn()
	defer p.endTurn()
	p.egress.bandwidth.ReserveN(time.Now(), len(piece))
	p.guard.Arm()
	defer p.guard.Disarm()
	if p.seat != nil {
		start, park := time.Now(), time.AfterFunc(answerTime-p.writing, p.seat.Park)
		defer func() {
			if p.writing += time.Since(start); !park.Stop() {
				p.seat = nil
			}
		}()
	}
	n, err := p.to.Write(piece)
	p.egress.sent.Add(float64(n))
	if err == nil && p.live {
		err = p.client.Flush()
	}
	return err
}

// flush sends a watch's headers, should nothing have followed them.
func (p *pacedWriter) flush() { _ = p.writePiece(nil) } // the next write fails too
