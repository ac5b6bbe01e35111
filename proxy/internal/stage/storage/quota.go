package storage

import (
	"bytes"
	"fmt"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

const (
	// The quota is near from nearPart on. Bytes that passed since the reading may have gone into free
	// pages, so they count only from nearPartUnread on.
	nearPart, nearPartUnread = 0.9, 0.95
	// etcd's file does not shrink, so room is found by trying, after pauses that double from this.
	firstPause = 5 * time.Second
	// A pause is forgotten after calmFor without another, and readings count for trustedFor.
	calmFor, trustedFor = time.Hour, 5 * time.Minute
	// mostFinalizerPatch is too small for an apply, which names its finalizers each time.
	mostFinalizerPatch = 1 << 10
)

func (g *Guard) near() bool {
	quota := float64(g.config.Quota)
	return quota > 0 && (float64(g.size) >= nearPart*quota || float64(g.size+g.unread) >= nearPartUnread*quota)
}

func (g *Guard) room() int64 { return max(g.config.Quota-g.size, 0) }

// mostAllowance is the most that one try can take of the room.
func (g *Guard) mostAllowance() int64 { return g.room() / 8 }

func (g *Guard) awaitsReading(w *writer) bool {
	return g.near() && w.refusable && g.caused(w) && w.unread() > w.allowance
}

// judge takes whether the file has grown since the last reading.
func (g *Guard) judge(key writerKey, w *writer, grew bool) {
	switch objects := g.config.Objects(key.resource); {
	case !g.near() || !w.refusable || !g.caused(w):
		w.allowance, w.heldUntil, w.pause = g.mostAllowance(), time.Time{}, 0
	case w.unread() > 0 && grew && time.Now().After(w.heldUntil):
		w.pause = max(2*w.pause, firstPause)
		w.allowance, w.heldUntil, w.objects = 0, time.Now().Add(w.pause), objects
	case w.unread() > 0 && !grew:
		w.allowance = min(2*max(w.allowance, w.unread()), g.mostAllowance())
		if time.Since(w.heldUntil) > calmFor {
			w.pause = 0
		}
	case objects < w.objects*9/10: // there may be room after the next compaction
		w.heldUntil, w.pause, w.objects = time.Now(), 0, objects
	default:
		w.objects = max(w.objects, objects) // the count lags
	}
}

func refusable(req *exchange.Request) bool {
	return req.CallerLevel > exchange.ControlPlane && !req.Exempt() && req.Info.APIGroup != coordinationv1.GroupName
}

// Check refuses a write that would grow the file near its quota, of a writer that has caused the growth.
func (g *Guard) Check(req *exchange.Request) *status.Refusal {
	if g.config.Quota == 0 || !req.Stores() || !refusable(req) {
		return nil
	}
	g.mu.Lock()
	key, size := keyOf(req), g.size
	w, known := g.writers[key], time.Since(g.readAt) < trustedFor
	held, waits := w != nil && time.Now().Before(w.heldUntil), w != nil && g.awaitsReading(w)
	g.mu.Unlock()
	if !known || !held && !waits || removesFinalizer(req) {
		return nil
	}
	why := fmt.Sprintf("seawall: etcd's database has reached %s of its quota of %s, and this workload's writes of %s have grown it. ",
		inMebibytes(size), inMebibytes(g.config.Quota), key.resource)
	if !held {
		return status.TooManyRequests("etcd-quota", why+"They are paced until it is known whether there is room.")
	}
	return &status.Refusal{Code: http.StatusForbidden, Reason: "etcd-quota", Message: why + "They are refused until there is room. Delete some, or write less."}
}

func inMebibytes(size int64) string {
	return resource.NewQuantity(size>>20<<20, resource.BinarySI).String()
}

// removesFinalizer reports whether a write may be what lets an object be deleted.
func removesFinalizer(req *exchange.Request) bool {
	if req.Method == http.MethodPatch {
		return len(req.Payload) <= mostFinalizerPatch && bytes.Contains(req.Payload, []byte("finalizers"))
	} else if req.Method != http.MethodPut {
		return false
	}
	// The apiserver refuses an update that makes up a deletionTimestamp.
	var object metav1.PartialObjectMetadata
	if encoded, isProtobuf := bytes.CutPrefix(req.Payload, []byte("k8s\x00")); isProtobuf {
		var envelope runtime.Unknown
		_ = envelope.Unmarshal(encoded) // what cannot be read removes none
		_ = object.Unmarshal(envelope.Raw)
	} else {
		_ = json.Unmarshal(req.Payload, &object)
	}
	return object.DeletionTimestamp != nil
}
