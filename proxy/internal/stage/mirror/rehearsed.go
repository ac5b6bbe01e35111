package mirror

import (
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

// KeyOf names the copy that a request would need, unless none could answer it.
func (m *Mirror) KeyOf(req *exchange.Request) (_ copies.Key, understood bool) {
	if !m.concerns(req) {
		return copies.Key{}, false
	}
	q, _ := m.understand(req)
	if q == nil {
		return copies.Key{}, false
	}
	return q.key, true
}
