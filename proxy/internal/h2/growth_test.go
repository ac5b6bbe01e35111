package h2

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
)

// delayed returns the two ends of a link that has any bandwidth, and takes a while each way.
func delayed(oneWay time.Duration) (near, far net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	carry := func(from, to net.Conn) {
		packets := make(chan packet, 1<<12)
		go func() {
			defer to.Close()
			for p := range packets {
				time.Sleep(time.Until(p.due))
				_, _ = to.Write(p.data) // its reader sees the end
			}
		}()
		defer close(packets)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(oneWay)}
		}
	}
	near, nearInside := net.Pipe()
	far, farInside := net.Pipe()
	go carry(nearInside, farInside)
	go carry(farInside, nearInside)
	return near, far
}

func TestAWindowGrowsWithDistanceForAQuickReaderWithinItsBudget(t *testing.T) {
	const roundTrip, size = 20 * time.Millisecond, 16 << 20
	const fixedTrips = size / streamWindow
	for name, tt := range map[string]struct {
		budget                int64
		pause                 time.Duration
		grows                 bool
		leastTrips, mostTrips time.Duration
	}{
		"a quick reader": {budget: 1 << 30, grows: true, mostTrips: fixedTrips / 5},
		"little budget":  {budget: streamWindow, grows: true, leastTrips: fixedTrips / 2, mostTrips: fixedTrips * 3 / 4},
		"a slow reader":  {budget: 1 << 30, pause: roundTrip, mostTrips: 9 * fixedTrips},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := delayed(roundTrip / 2)
				defer time.Sleep(time.Minute) // the link empties
				defer near.Close()
				server := newServer(new(http.Server), ServerConfig{MaxStreams: 10, WriteTimeout: time.Minute})
				go server.serve(far, &tls.ConnectionState{Version: tls.VersionTLS13}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					_, _ = w.Write(make([]byte, size))
				}))
				budget := semaphore.NewWeighted(tt.budget)
				transport := Transport{Windows: budget, Dial: func() (*ClientConn, error) { return NewClientConn(t.Context(), near) }}
				request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://apiserver/", nil)
				check(t, err)
				start := time.Now()
				response, err := transport.RoundTrip(request)
				check(t, err)
				for range size / (32 << 10) {
					_, err := io.CopyN(io.Discard, response.Body, 32<<10)
					check(t, err)
					time.Sleep(tt.pause)
				}
				trips, untouched := time.Since(start)/roundTrip, budget.TryAcquire(tt.budget)
				if trips < tt.leastTrips || trips > tt.mostTrips || untouched == tt.grows {
					t.Errorf("it took %d round trips, and its window grew: %t", trips, !untouched)
				}
				if response.Body.Close(); !untouched && !budget.TryAcquire(tt.budget) {
					t.Error("the budget was not given back")
				}
			})
		})
	}
}
