package meter

import (
	"encoding/binary"
	"net/http"
)

// mostCompression bounds what gzip's count is believed to be, because in an answer
// that broke off the last bytes are no count.
const mostCompression = 1000

// An object is the answer to a read or a write, as it goes by.
type object struct {
	bytes int64
	tail  [4]byte
}

// add returns the size before compression, should p be the last piece.
func (o *object) add(p []byte, header http.Header) int64 {
	o.bytes += int64(len(p))
	if len(header["Content-Encoding"]) == 0 {
		return o.bytes
	}
	kept := min(len(p), len(o.tail))
	copy(o.tail[:], o.tail[kept:])
	copy(o.tail[len(o.tail)-kept:], p[len(p)-kept:])
	if size := int64(binary.LittleEndian.Uint32(o.tail[:])); size <= o.bytes*mostCompression {
		return size
	}
	return o.bytes * assumedCompression
}
