package admission

import (
	"io"
	"time"
)

const (
	// slowClientAfter is how long a client may keep a load waiting, in all, once
	// it is the slower side.
	slowClientAfter = 250 * time.Millisecond
	// parkedBytesPerSecond stops a parked client from sprinting beside the loads
	// that have seats.
	parkedBytesPerSecond = 16 << 20
)

// A pacedBody parks its load when the client is what holds it up. The copy loop
// writes to the client between two reads.
type pacedBody struct {
	io.ReadCloser
	load    *seatedLoad
	gzipped bool

	timer              *time.Timer
	handedOver         time.Time
	inClient, upstream time.Duration
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.load.released.Load() {
		return b.ReadCloser.Read(p)
	}
	start := time.Now()
	if b.timer != nil {
		b.timer.Stop()
		b.inClient += start.Sub(b.handedOver)
	}
	n, err := b.ReadCloser.Read(p)
	b.handedOver = time.Now()
	b.upstream += b.handedOver.Sub(start)

	switch allowance := max(slowClientAfter, b.upstream) - b.inClient; {
	case b.load.parked.Load():
		if b.load.crowded() {
			time.Sleep(b.timeFor(n) - b.handedOver.Sub(start))
		}
	case b.timer == nil:
		b.timer = time.AfterFunc(allowance, func() { b.load.park(b.load.own) })
	default:
		b.timer.Reset(allowance)
	}
	return n, err
}

func (b *pacedBody) timeFor(bytes int) time.Duration {
	const denserWhenGzipped = 4
	if b.gzipped {
		bytes *= denserWhenGzipped
	}
	return time.Duration(bytes) * time.Second / parkedBytesPerSecond
}
