package controlplane

import (
	"bytes"
	"io"
	"net"
	"time"
)

// heldReads bounds what a delayed stream holds. Past it, the sender has to wait.
const heldReads = 4096

// delayed keeps reading while it holds earlier bytes, so that delays do not add up.
func delayed(stream io.ReadCloser, delay func() time.Duration) io.ReadCloser {
	type read struct {
		data []byte
		err  error
		due  time.Time
	}
	held := make(chan read, heldReads)
	go func() {
		defer close(held)
		buffer := make([]byte, 32<<10)
		for err := error(nil); err == nil; {
			var n int
			n, err = stream.Read(buffer)
			held <- read{bytes.Clone(buffer[:n]), err, time.Now().Add(delay())}
		}
	}()
	late, sink := io.Pipe()
	go func() {
		for next := range held {
			time.Sleep(time.Until(next.due))
			if _, err := sink.Write(next.data); err != nil || next.err != nil {
				stream.Close()
				sink.CloseWithError(next.err)
			}
		}
	}()
	return late
}

// Distant returns an endpoint that leads to e, and adds a round trip to every connection.
func (e Endpoint) Distant(roundTrip time.Duration) (_ Endpoint, stop func() error, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Endpoint{}, nil, err
	}
	carry := func(to, from net.Conn) {
		late := delayed(from, func() time.Duration { return roundTrip / 2 })
		_, _ = io.Copy(to, late) // either side's end closes both
		late.Close()
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", e.Address())
			if err != nil {
				near.Close()
				continue
			}
			go carry(near, far)
			go carry(far, near)
		}
	}()
	return Endpoint{URL: "https://" + listener.Addr().String(), CAPEM: e.CAPEM}, listener.Close, nil
}
