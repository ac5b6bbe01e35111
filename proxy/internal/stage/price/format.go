package price

import (
	"strings"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A format is what an answer is asked for in.
type format uint8

const (
	json format = iota
	protobuf
	// metadata is PartialObjectMetadata.
	metadata
	table
	yaml
)

// perByte is what a byte of each format costs, in bytes of JSON. A table's rows are worked out from
// whole objects, and YAML is JSON that is parsed and written again.
var perByte = [...]int64{json: 1, protobuf: 1, metadata: 1, table: 3, yaml: 15}

// formatOf takes a costly format for the answer's unless a cheap one is clearly preferred.
func formatOf(req *exchange.Request) format {
	switch accept := req.Header.Get("Accept"); {
	case strings.Contains(accept, "yaml") && (!strings.HasPrefix(accept, "application/json,") || strings.Contains(accept, "q=")):
		return yaml
	case strings.Contains(accept, "Table"):
		return table
	case strings.Contains(accept, "PartialObjectMetadata"):
		return metadata
	case strings.HasPrefix(accept, "application/vnd.kubernetes.protobuf"):
		return protobuf
	default:
		return json
	}
}

func (f format) cost(bytes int64) time.Duration {
	return exchange.LightCost + bytesCost(perByte[f]*bytes)
}
