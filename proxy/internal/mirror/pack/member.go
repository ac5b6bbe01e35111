package pack

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
)

// A member is one gzip member (RFC 1952) that is put together from pieces. Its writer
// keeps the first error.
type member struct {
	w         *bufio.Writer
	crc, size uint32
}

func newMember(w *bufio.Writer) *member {
	const header = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" // deflate, with no flags, time or system
	_, _ = w.WriteString(header)
	return &member{w: w}
}

// addText adds it uncompressed, in deflate's stored blocks.
func (m *member) addText(text string) {
	for block := range slices.Chunk([]byte(text), math.MaxUint16) {
		m.startStored(false, uint16(len(block)))
		_, _ = m.w.Write(block)
		m.crc, m.size = crc32.Update(m.crc, crc32.IEEETable, block), m.size+uint32(len(block))
	}
}

func (m *member) startStored(last bool, size uint16) {
	header := append(m.w.AvailableBuffer(), 0)
	if last {
		header[0] = 1
	}
	_, _ = m.w.Write(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(header, size), ^size))
}

func (m *member) addDeflated(blocks []byte, sum checksum) error {
	m.crc, m.size = multiply(m.crc, sum.shift)^sum.crc, m.size+sum.size
	_, err := m.w.Write(blocks)
	return err
}

func (m *member) end() error {
	m.startStored(true, 0)
	_, err := m.w.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, m.crc), m.size))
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
