// Package pack gzips lists, and the replays of watches, without compressing any part of them twice.
//
// A list is cut into runs of objects, at places that depend only on the objects' keys.
// Each run is deflated by itself and kept, so a change costs one run, and lists with other
// selectors or pages share most of theirs. The runs are joined inside one gzip member,
// because several clients read no second one.
package pack

import (
	"bufio"
	"bytes"
	"hash/crc32"
	"io"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// One object in runObjects ends a run, and so does its size.
	runObjects  = 32
	mostRunSize = 1 << 20
	// runOverhead is about what a run takes besides its bytes and serials.
	runOverhead = 256
	// mostReuses is how many other runs a much used one can turn away before it is used again.
	mostReuses = 8
)

// A Cache keeps deflated runs, up to a number of bytes.
type Cache struct {
	limit int64

	mu    sync.Mutex
	runs  map[runKey]*run
	bytes int64
}

// A newer run takes the place of one that has the same ends.
type runKey struct {
	kind                 *wire.Kind
	metadataOnly, replay bool
	first, last          string
}

type run struct {
	serials []uint64
	// The cache's mutex guards these three.
	used    time.Time
	reuses  int
	counted int64

	once     sync.Once
	deflated []byte
	sum      checksum
}

// NewCache returns an empty one.
func NewCache(limit int64) *Cache {
	return &Cache{limit: limit, runs: map[runKey]*run{}}
}

// Bytes returns what it holds.
func (c *Cache) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

// Sweep forgets the runs that have not been used for idle.
func (c *Cache) Sweep(idle time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, r := range c.runs {
		if time.Since(r.used) >= idle {
			c.remove(key)
		}
	}
}

func (c *Cache) remove(key runKey) {
	if r := c.runs[key]; r != nil {
		c.bytes -= r.counted
		delete(c.runs, key)
	}
}

// WriteList writes a gzipped list, and stops when w has failed. compute is handed the
// work of deflating, to do when there is a processor for it.
func (c *Cache) WriteList(w *bufio.Writer, form wire.Form, head string, objects []*wire.Object, tail string, compute func(func())) error {
	m := Begin(w)
	m.AddText(w, head)
	if err := c.AddItems(m, w, form, objects, compute); err != nil {
		return err
	}
	m.AddText(w, tail)
	return m.End(w)
}

// AddItems adds objects to a member, compressed. It takes compute as WriteList does.
func (c *Cache) AddItems(m *Member, w *bufio.Writer, form wire.Form, objects []*wire.Object, compute func(func())) error {
	separator := ""
	for objects := range c.cut(form, objects) {
		m.AddText(w, separator)
		separator = form.Separator()
		r := c.runOf(form, objects, compute)
		if err := m.addDeflated(w, r.deflated, r.sum); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache) cut(form wire.Form, objects []*wire.Object) iter.Seq[[]*wire.Object] {
	return func(yield func([]*wire.Object) bool) {
		start, size := 0, 0
		for i, o := range objects {
			size += form.ItemSize(o)
			if i+1 < len(objects) && size < mostRunSize && o.KeyHash%runObjects != 0 {
				continue
			}
			if !yield(objects[start : i+1]) {
				return
			}
			start, size = i+1, 0
		}
	}
}

func (c *Cache) runOf(form wire.Form, objects []*wire.Object, compute func(func())) *run {
	key := runKey{form.Kind, form.MetadataOnly, form.Replay, objects[0].Key, objects[len(objects)-1].Key}
	r := c.find(key, objects)
	r.once.Do(func() {
		compute(func() { r.deflated, r.sum = deflate(form, objects) })
		c.count(key, r)
	})
	return r
}

// find compares every object, since the run must hold nothing that the caller may not see.
func (c *Cache) find(key runKey, objects []*wire.Object) *run {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.runs[key]
	if r == nil || !slices.EqualFunc(r.serials, objects, func(serial uint64, o *wire.Object) bool { return serial == o.Serial }) {
		c.remove(key)
		r = &run{serials: make([]uint64, len(objects))}
		for i, o := range objects {
			r.serials[i] = o.Serial
		}
		c.runs[key] = r
	} else {
		r.reuses = min(r.reuses+1, mostReuses)
	}
	r.used = time.Now()
	return r
}

// count keeps a new run if there is room, or if the runs that it meets by chance have no reuse to
// their credit. One that has loses a reuse and stays, so the memory goes to what is reused most.
// Evicting the oldest would not do: lists are read from end to end, so that is the next one needed.
func (c *Cache) count(key runKey, r *run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.runs[key] != r {
		return
	}
	r.counted = int64(runOverhead + cap(r.deflated) + 8*len(r.serials))
	c.bytes += r.counted
	for otherKey, other := range c.runs {
		switch {
		case c.bytes <= c.limit:
			return
		case other == r, other.counted == 0: // the last is being deflated
		case other.reuses == 0:
			c.remove(otherKey)
		default:
			other.reuses--
			c.remove(key)
		}
	}
	if c.bytes > c.limit {
		c.remove(key)
	}
}

type deflater struct {
	packer *flate.Writer
	input  *bufio.Writer
	output bytes.Buffer
}

var deflaters = sync.Pool{New: func() any {
	packer, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	return &deflater{packer: packer, input: bufio.NewWriterSize(nil, 32<<10)}
}}

// deflate returns blocks that refer to nothing before them, and end on a whole byte.
func deflate(form wire.Form, objects []*wire.Object) ([]byte, checksum) {
	d := deflaters.Get().(*deflater)
	defer deflaters.Put(d)
	input := &summed{to: d.packer}
	d.output.Reset()
	d.packer.Reset(&d.output)
	d.input.Reset(input)
	form.WriteItems(d.input, objects)
	_, _ = d.input.Flush(), d.packer.Flush() // memory takes every write
	return bytes.Clone(d.output.Bytes()), newChecksum(input.crc, input.size)
}

// summed takes the CRC and the size of what passes.
type summed struct {
	to   io.Writer
	crc  uint32
	size int
}

func (s *summed) Write(p []byte) (int, error) {
	s.crc, s.size = crc32.Update(s.crc, crc32.IEEETable, p), s.size+len(p)
	return s.to.Write(p)
}
