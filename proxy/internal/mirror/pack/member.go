package pack

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// A Member is one gzip member (RFC 1952) that is put together from pieces. Its methods leave errors
// to the bufio.Writer, which keeps the first.
type Member struct{ crc, size uint32 }

// Begin writes a member's header.
func Begin(w *bufio.Writer) *Member {
	const header = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" // deflate, with no flags, time or system
	_, _ = w.WriteString(header)
	return new(Member)
}

// stored adds what it is given uncompressed, in deflate's stored blocks.
type stored struct {
	member *Member
	w      *bufio.Writer
}

func (s stored) Write(p []byte) (int, error) {
	for block := range slices.Chunk(p, math.MaxUint16) {
		startStored(s.w, false, uint16(len(block)))
		_, _ = s.w.Write(block)
	}
	s.member.crc, s.member.size = crc32.Update(s.member.crc, crc32.IEEETable, p), s.member.size+uint32(len(p))
	return len(p), nil
}

func startStored(w *bufio.Writer, last bool, size uint16) {
	header := append(w.AvailableBuffer(), 0)
	if last {
		header[0] = 1
	}
	_, _ = w.Write(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(header, size), ^size))
}

// AddText adds it uncompressed.
func (m *Member) AddText(w *bufio.Writer, text string) { _, _ = stored{m, w}.Write([]byte(text)) }

var eventBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 16<<10) }}

// AddEvents adds them uncompressed, so that a watch keeps no compressor. An empty block follows,
// since Go's reader holds its output back until it meets one.
func (m *Member) AddEvents(w *bufio.Writer, form wire.Form, events []wire.Event) {
	buffer := eventBuffers.Get().(*bufio.Writer)
	defer eventBuffers.Put(buffer)
	defer buffer.Reset(nil)
	buffer.Reset(stored{m, w})
	for _, event := range events {
		form.WriteEvent(buffer, event)
	}
	_ = buffer.Flush() // stored takes every write
	startStored(w, false, 0)
}

func (m *Member) addDeflated(w *bufio.Writer, blocks []byte, sum checksum) error {
	m.crc, m.size = multiply(m.crc, sum.shift)^sum.crc, m.size+sum.size
	_, err := w.Write(blocks)
	return err
}

// End writes the member's trailer.
func (m *Member) End(w *bufio.Writer) error {
	startStored(w, true, 0)
	_, err := w.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, m.crc), m.size))
	return err
}

// A checksum extends a CRC by a piece without reading it. A CRC is the remainder of a
// polynomial, so appending n bytes multiplies it by x^(8n), and adds the piece's own.
type checksum struct{ crc, shift, size uint32 }

// The coefficient of x^0 is a CRC's highest bit.
const one, xToTheEighth uint32 = 1 << 31, 1 << 23

func newChecksum(crc uint32, size int) checksum {
	shift := one
	for power, n := xToTheEighth, size; n > 0; power, n = multiply(power, power), n/2 {
		if n%2 == 1 {
			shift = multiply(shift, power)
		}
	}
	return checksum{crc, shift, uint32(size)}
}

// multiply works modulo the CRC's polynomial.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		if a&one != 0 {
			product ^= b
		}
		b = b>>1 ^ b&1*crc32.IEEE
	}
	return product
}
