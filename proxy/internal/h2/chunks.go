package h2

import "sync"

// Most bodies fit a small chunk, so that a byte on each of many streams holds little.
const smallChunk, largeChunk = 2 << 10, 16 << 10

var (
	smallChunks = sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, smallChunk)} }}
	largeChunks = sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, largeChunk)} }}
)

type chunk struct {
	data []byte
	read int
	next *chunk
}

// chunks are bytes that were received and not yet read. While there are none, they hold no memory.
type chunks struct{ first, last *chunk }

func (c *chunks) empty() bool { return c.first == nil }

func (c *chunks) write(p []byte) {
	for len(p) > 0 {
		switch {
		case c.empty() && len(p) <= smallChunk:
			c.first = smallChunks.Get().(*chunk)
			c.last = c.first
		case c.empty():
			c.first = largeChunks.Get().(*chunk)
			c.last = c.first
		case len(c.last.data) == cap(c.last.data):
			c.last.next = largeChunks.Get().(*chunk)
			c.last = c.last.next
		}
		n := min(len(p), cap(c.last.data)-len(c.last.data))
		c.last.data, p = append(c.last.data, p[:n]...), p[n:]
	}
}

func (c *chunks) read(p []byte) (n int) {
	for n < len(p) && !c.empty() {
		copied := copy(p[n:], c.first.data[c.first.read:])
		n += copied
		if c.first.read += copied; c.first.read == len(c.first.data) {
			c.dropFirst()
		}
	}
	return n
}

func (c *chunks) discard() (bytes int) {
	for !c.empty() {
		bytes += len(c.first.data) - c.first.read
		c.dropFirst()
	}
	return bytes
}

func (c *chunks) dropFirst() {
	spent := c.first
	if c.first = spent.next; c.empty() {
		c.last = nil
	}
	if *spent = (chunk{data: spent.data[:0]}); cap(spent.data) == smallChunk {
		smallChunks.Put(spent)
	} else {
		largeChunks.Put(spent)
	}
}
