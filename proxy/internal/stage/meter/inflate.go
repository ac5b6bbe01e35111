package meter

import (
	"bufio"
	"compress/gzip"
	"io"
	"iter"
)

// An inflater follows a gzipped replay on a copy of its bytes. gzip can only pull its
// input, so it runs as a coroutine that pauses when it has used what it was given.
type inflater struct {
	events replayScanner
	input  []byte
	// size counts the bytes before compression.
	size  int64
	found bool

	resume func() (struct{}, bool)
	// stop frees the coroutine and its 100 KiB.
	stop func()
}

func newInflater(events replayScanner) *inflater {
	z := &inflater{events: events}
	z.resume, z.stop = iter.Pull(func(pause func(struct{}) bool) { z.run(bufio.NewReader(pausingReader{z, pause})) })
	return z
}

func (z *inflater) ended(p []byte) bool {
	z.input = p
	z.resume()
	z.input = nil
	return z.found
}

// run reads one gzip member for each time that the apiserver flushed. Left to do that
// by itself, gzip would keep a member's last bytes until the next one came.
func (z *inflater) run(compressed *bufio.Reader) {
	var member gzip.Reader
	buffer := make([]byte, 16<<10)
	for {
		err := member.Reset(compressed)
		member.Multistream(false)
		for err == nil {
			var n int
			n, err = member.Read(buffer)
			z.size += int64(n)
			if z.found = z.events.ended(buffer[:n]); z.found {
				return
			}
		}
		if err != io.EOF { //nolint:errorlint // readers return it bare
			return // it was stopped, or is no gzip, and then the replay ends by a timer
		}
	}
}

type pausingReader struct {
	*inflater
	pause func(struct{}) bool
}

func (r pausingReader) Read(p []byte) (int, error) {
	for len(r.input) == 0 {
		if !r.pause(struct{}{}) {
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(p, r.input)
	r.input = r.input[n:]
	return n, nil
}
