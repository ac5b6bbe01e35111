package mirror

import (
	"bufio"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storage"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// Both are the apiserver's own.
const (
	gzipFrom    = 128 << 10
	listTimeout = time.Minute
)

func (r *reply) serveList() exchange.Reason {
	page, seat, why := r.selectSeated()
	defer seat.Release()
	if why != "" {
		return why
	}
	gzipped := r.gzip && page.bytes > gzipFrom
	if why := r.begin(gzipped); why != "" {
		return why
	}
	defer r.end()
	began := time.Now()
	r.out().seat = seat
	r.out().abandon = func() bool { return r.overstays(began) }

	head, tail := r.form.Around(r.listMeta(page), page.bytes)
	r.send(func(w *bufio.Writer) error {
		if gzipped {
			return r.packs.WriteList(w, r.form, head, page.objects, tail, r.compress)
		}
		_, _ = w.WriteString(head)
		r.form.WriteItems(w, page.objects)
		_, err := w.WriteString(tail)
		return err
	})
	return exchange.Mirrored
}

// listMeta has a token in the apiserver's format, so that any replica or apiserver can go on from it.
func (r *reply) listMeta(page selection) metav1.ListMeta {
	meta := metav1.ListMeta{ResourceVersion: strconv.FormatInt(page.revision, 10)}
	if page.left == 0 {
		return meta
	}
	next := page.objects[len(page.objects)-1].Key + "\x00"
	meta.Continue, _ = storage.EncodeContinue("/"+next, "/"+r.selector.Prefix(), page.revision) // the key has that prefix
	if r.selectsAll() {
		meta.RemainingItemCount = &page.left
	}
	return meta
}
