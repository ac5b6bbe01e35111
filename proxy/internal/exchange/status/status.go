// Package status writes seawall's own refusals as Kubernetes Status objects.
package status

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A Refusal is an answer that seawall gives in the apiserver's stead.
type Refusal struct {
	Code   int
	Reason exchange.Reason
	// Message tells the client's owner what happened and what to change.
	Message string
	// RetryAfter is the least wait to ask for. client-go repeats even a write
	// when told to wait, so leave it zero if the request may have arrived.
	RetryAfter time.Duration
	// Prompt has the client show the message now, and not wait and retry in silence.
	Prompt bool
	// Vital says that seawall would otherwise run out of memory, so that it holds while observing.
	Vital bool
}

// TooManyRequests is a 429 that asks for a wait of at least a second.
func TooManyRequests(reason exchange.Reason, message string) *Refusal {
	return &Refusal{Code: http.StatusTooManyRequests, Reason: reason, Message: message, RetryAfter: time.Second}
}

// Unavailable refuses a request that did not reach an apiserver.
func Unavailable(reason exchange.Reason, message string) *Refusal {
	return &Refusal{Code: http.StatusServiceUnavailable, Reason: reason, Message: message, RetryAfter: time.Second}
}

var statusReasons = map[int]metav1.StatusReason{
	http.StatusBadRequest:            metav1.StatusReasonBadRequest,
	http.StatusUnauthorized:          metav1.StatusReasonUnauthorized,
	http.StatusForbidden:             metav1.StatusReasonForbidden,
	http.StatusRequestTimeout:        metav1.StatusReasonTimeout,
	http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
	http.StatusTooManyRequests:       metav1.StatusReasonTooManyRequests,
	http.StatusInternalServerError:   metav1.StatusReasonInternalError,
	http.StatusServiceUnavailable:    metav1.StatusReasonServiceUnavailable,
}

// discardTimeout bounds net/http's wait for the rest of an HTTP/1 body, which it
// reads before it answers.
const discardTimeout = 2 * time.Second

func (r *Refusal) status(code int) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     int32(code),
		Reason:   statusReasons[code],
		Message:  r.Message,
	}
}

// WriteEvent sends the refusal as the last event of a watch in JSON.
func (r *Refusal) WriteEvent(w io.Writer) {
	_ = json.NewEncoder(w).Encode(metav1.WatchEvent{Type: string(watch.Error), Object: runtime.RawExtension{Object: r.status(r.Code)}}) // fails only if the client has gone
}

// Write sends the refusal and records it on the request.
func (r *Refusal) Write(w http.ResponseWriter, req *exchange.Request) {
	code := r.Code
	if code == http.StatusServiceUnavailable && req.Kind == exchange.Watch {
		code = http.StatusTooManyRequests // informers resume after a 429, but relist after a 503
	}
	body, header := r.status(code), w.Header()
	if r.RetryAfter > 0 {
		seconds := jitteredSeconds(r.RetryAfter)
		body.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(seconds)}
		if !r.Prompt {
			header.Set("Retry-After", strconv.Itoa(seconds))
		}
	}
	if r.Prompt {
		Warn(header, r.Message)
	}
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-cache, private")
	header.Set("X-Content-Type-Options", "nosniff")
	req.Status, req.Refusal = code, r.Reason
	if req.ProtoMajor == 1 && req.Unbuffered() {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(discardTimeout)) // every connection supports it
	}
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// Warn adds a header that client-go logs and kubectl prints, even where they drop a Status, as in discovery.
func Warn(header http.Header, message string) {
	const persistentWarning = 299
	oneLine := strings.Join(strings.FieldsFunc(message, unicode.IsControl), " ")
	if warning, err := utilnet.NewWarningHeader(persistentWarning, "", oneLine); err == nil {
		header.Add("Warning", warning)
	}
}

// jitteredSeconds picks whole seconds between least and about twice that,
// because client-go adds no jitter of its own.
func jitteredSeconds(least time.Duration) int {
	const widestSpread = 30
	seconds := int((least + time.Second - 1) / time.Second)
	return seconds + rand.IntN(min(max(seconds, 2), widestSpread)+1)
}
