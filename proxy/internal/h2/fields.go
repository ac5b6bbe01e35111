package h2

import (
	"encoding/binary"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"
)

// Fields are sent as they are, with neither HPACK's table nor its Huffman code. A table would keep
// tokens, and audit IDs would churn it. Without one, a block can be made before its turn comes.
const (
	emptyTable   = 0x20
	neverIndexed = 0x10
	// longString is where a length goes on in further bytes.
	longString = 0x7f
	// fieldOverhead is what each field adds to the size of a list, beyond its text.
	fieldOverhead = 32
)

// A draft is a block of fields, and the start of a body, before they are sent.
type draft struct {
	block, data []byte
	listSize    int
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

func newDraft() *draft {
	d := drafts.Get().(*draft)
	d.block, d.data, d.listSize = append(d.block[:0], emptyTable), d.data[:0], 0
	return d
}

func (d *draft) free() {
	if cap(d.block) <= batchBytes {
		drafts.Put(d)
	}
}

// add takes a name of ASCII in any case.
func (d *draft) add(name, value string) {
	block := appendString(append(d.block, neverIndexed), name)
	for i := len(block) - len(name); i < len(block); i++ {
		if 'A' <= block[i] && block[i] <= 'Z' {
			block[i] += 'a' - 'A'
		}
	}
	d.block = appendString(block, value)
	d.listSize += len(name) + len(value) + fieldOverhead
}

func appendString(block []byte, text string) []byte {
	if len(text) < longString {
		return append(append(block, byte(len(text))), text...)
	}
	return append(binary.AppendUvarint(append(block, longString), uint64(len(text)-longString)), text...)
}

// addAll leaves out what HTTP cannot carry, and reports whether there was none such.
func (d *draft) addAll(name string, values []string) (valid bool) {
	if !httpguts.ValidHeaderFieldName(name) {
		return false
	}
	valid = true
	for _, value := range values {
		if httpguts.ValidHeaderFieldValue(value) {
			d.add(name, value)
		} else {
			valid = false
		}
	}
	return valid
}

// isConnectionSpecific names the fields that HTTP/2 forbids, in any case.
func isConnectionSpecific(name string) bool {
	return isOneOf(name, "Connection", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding", "Upgrade")
}

func isOneOf(name string, names ...string) bool {
	for _, other := range names {
		if len(name) == len(other) && strings.EqualFold(name, other) {
			return true
		}
	}
	return false
}

func headerOf(fields []hpack.HeaderField) http.Header {
	header, values := make(http.Header, len(fields)), make([]string, len(fields))
	for i, field := range fields {
		name := http.CanonicalHeaderKey(field.Name)
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, field.Value)
		} else {
			values[i] = field.Value
			header[name] = values[i : i+1 : i+1]
		}
	}
	return header
}

// lengthOf returns -1 if the header states none, and whether what it states is one number.
func lengthOf(header http.Header) (length int64, valid bool) {
	values := header["Content-Length"]
	if len(values) == 0 {
		return -1, true
	}
	parsed, err := strconv.ParseUint(values[0], 10, 63)
	for _, value := range values {
		if err != nil || value != values[0] {
			return -1, false
		}
	}
	return int64(parsed), true
}

func validStatus(status int) bool { return 100 <= status && status <= 999 }

func hasBody(method string, status int) bool {
	return method != http.MethodHead && status != http.StatusNoContent && status != http.StatusNotModified
}
