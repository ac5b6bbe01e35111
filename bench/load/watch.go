package load

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// modifiedPrefix begins a protobuf watch event of that type: field 1, of 8 bytes.
var modifiedPrefix = []byte("\x0a\x08MODIFIED")

// OpenWatch returns the events of a collection after version, as protobuf.
func (c *Client) OpenWatch(ctx context.Context, path, version string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+path+"?watch=true&allowWatchBookmarks=true&resourceVersion="+version, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", runtime.ContentTypeProtobuf)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, newRefusal(resp)
	}
	return resp.Body, nil
}

// CountChanges reads protobuf events until they end, however that happens, and
// counts the modifications. It decodes only the last, to return the version to
// resume from, which is empty if there was none.
func CountChanges(events io.Reader, changes *atomic.Int64) (version string) {
	frames := bufio.NewReaderSize(events, 16<<10)
	var header [4]byte
	var frame, last []byte
	for {
		if _, err := io.ReadFull(frames, header[:]); err != nil {
			return versionOf(last)
		}
		size := int(binary.BigEndian.Uint32(header[:]))
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(frames, frame); err != nil {
			return versionOf(last)
		}
		if bytes.HasPrefix(frame, modifiedPrefix) {
			changes.Add(1)
			frame, last = last, frame
		}
	}
}

func versionOf(frame []byte) string {
	var event metav1.WatchEvent
	if event.Unmarshal(frame) != nil {
		return ""
	}
	object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), event.Object.Raw)
	if err != nil {
		return ""
	}
	version, _ := meta.NewAccessor().ResourceVersion(object) // empty on an error
	return version
}
