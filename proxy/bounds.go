package proxy

import (
	"cmp"
	"runtime"
	"syscall"

	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

// unlimitedMemory stands in for a missing limit. It gives every budget its most. Copies get half of
// their share of it, since nothing then has them give way.
const unlimitedMemory = 16 << 30

const bytesPerConnection, bytesPerWatch = 96 << 10, 16 << 10

// bounds follow from the memory limit, or from a flag.
type bounds struct {
	connections, handshakes int
	headerBytes             int
	// queued is per level and pool, and tracked per table of clients.
	queued, tracked                              int
	clientWatches, clientStreams, clientRequests int
	bodyBytes, sharedBytes                       int64
	// windowBytes stays under the window of one connection to an apiserver.
	unreadBytes, windowBytes int64
	// The mirror has these two.
	copiedBytes, packedBytes int64
}

func (c *Config) bounds() bounds {
	memory := cmp.Or(c.MemoryLimit, unlimitedMemory)
	onePer := func(bytes, least, most int64) int { return int(min(max(memory/bytes, least), most)) }
	queued := onePer(256<<10, 512, 8192) // up to one from each node of the largest cluster
	return bounds{
		connections: cmp.Or(c.MaxConnections, min(onePer(bytesPerConnection, 512, 100_000), spareFiles())),
		handshakes:  cmp.Or(c.MaxTLSHandshakes, max(1, runtime.GOMAXPROCS(0)/2)),
		headerBytes: cmp.Or(c.MaxHeaderBytes, onePer(4<<10, 64<<10, 1<<20)), // up to the apiserver's own
		queued:      queued,
		tracked:     onePer(16<<10, 8192, 1<<17),
		// One client's watches, streams or requests may take a quarter. Those are as many as can wait and be in flight.
		clientWatches:  cmp.Or(c.MaxWatchesPerClient, onePer(4*bytesPerWatch, 5000, maxInflight)),
		clientStreams:  min(onePer(4*bytesPerConnection, 1000, maxInflight), spareFiles()/4),
		clientRequests: 2 * queued,
		bodyBytes:      int64(onePer(8, 16<<20, 128<<20)),
		sharedBytes:    int64(onePer(8, 16<<20, 256<<20)),
		unreadBytes:    int64(onePer(8, 16<<20, 1<<30)),
		windowBytes:    int64(onePer(8, 16<<20, 512<<20)),
		copiedBytes:    copies.ShareOf(cmp.Or(c.MemoryLimit, unlimitedMemory/2)), packedBytes: memory / 20,
	}
}

// spareFiles leaves a quarter of the descriptors for upstreams and the store.
func spareFiles() int {
	files := syscall.Rlimit{Cur: 1 << 20}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // fails only for an unknown resource
	return int(min(files.Cur, 1<<20)) * 3 / 4
}
