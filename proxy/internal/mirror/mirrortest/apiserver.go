// Package mirrortest stands in for an apiserver of pods, on virtual time, for the faults and
// the long waits that a real one cannot give a test.
package mirrortest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/mirror/follow"
)

// Pods is the one resource that it serves, in JSON.
var Pods = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

// An Apiserver is safe for concurrent use. The zero value has no pods.
type Apiserver struct {
	// Stalled keeps watches silent, and Hung also past their timeout. Down has it left out, and
	// Forbidding refuses every pod.
	Stalled, Hung, Down, Forbidding atomic.Bool
	// ForbiddingWatches allows only LISTs, and NoWatchList turns that feature off.
	ForbiddingWatches, NoWatchList atomic.Bool
	// Loads counts LISTs of everything, and Requests all requests.
	Loads, Requests atomic.Int64

	mu sync.Mutex
	// The revision of each write is its index plus two. One with no type was of another resource.
	writes []write
	// started is the first revision that can be watched from, and a watch ends when cuts changes.
	started, cuts int64
}

type write struct {
	kind watch.EventType
	pod  corev1.Pod
}

// Apiservers is for follow.Config.
func (a *Apiserver) Apiservers() []follow.Apiserver {
	if a.Down.Load() {
		return nil
	}
	return []follow.Apiserver{{Host: "fake", Transport: a}}
}

// Put creates or changes a pod of the namespace "a", and returns its revision.
func (a *Apiserver) Put(name, node string, padding int) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	revision, kind := a.revision()+1, watch.Added
	if _, exists := a.state(a.revision())[name]; exists {
		kind = watch.Modified
	}
	a.writes = append(a.writes, write{kind, corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, ObjectMeta: metav1.ObjectMeta{
		Namespace: "a", Name: name, ResourceVersion: fmt.Sprint(revision), Annotations: map[string]string{"padding": strings.Repeat("x", padding)},
	}}})
	return revision
}

// WriteElsewhere moves the revision on.
func (a *Apiserver) WriteElsewhere() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.writes = append(a.writes, write{})
	return a.revision()
}

// Restart ends every watch cleanly, and is over in no time, as it seems behind a balancer.
func (a *Apiserver) Restart() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.started, a.cuts = a.revision(), a.cuts+1
}

// CutWatches ends every watch cleanly.
func (a *Apiserver) CutWatches() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cuts++
}

// Restore forgets the writes after a revision.
func (a *Apiserver) Restore(revision int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.writes = slices.Clone(a.writes[:revision-1])
}

func (a *Apiserver) revision() int64 { return int64(len(a.writes)) + 1 }

func (a *Apiserver) state(revision int64) map[string]corev1.Pod {
	pods := map[string]corev1.Pod{}
	for _, w := range a.writes[:min(revision, a.revision())-1] {
		if w.kind != "" {
			pods[w.pod.Name] = w.pod
		}
	}
	return pods
}

// RoundTrip implements http.RoundTripper.
func (a *Apiserver) RoundTrip(r *http.Request) (*http.Response, error) {
	a.Requests.Add(1)
	answer := func(code int, body string) (*http.Response, error) {
		return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	query := r.URL.Query()
	revision, _ := strconv.ParseInt(query.Get("resourceVersion"), 10, 64)
	switch {
	case r.URL.Path == "/version":
		return answer(http.StatusOK, `{"gitVersion":"v1"}`)
	case r.URL.Path == "/api/v1":
		return answer(http.StatusOK, `{"resources":[{"name":"pods","kind":"Pod","namespaced":true,"verbs":["list","watch"]}]}`)
	case a.Forbidding.Load(), a.ForbiddingWatches.Load() && query.Has("watch"):
		return answer(http.StatusForbidden, "")
	case query.Has("sendInitialEvents") && a.NoWatchList.Load():
		return answer(http.StatusUnprocessableEntity, "")
	case query.Has("sendInitialEvents"):
		return answer(http.StatusOK, "")
	case query.Has("watch"):
		seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
		events, sink := io.Pipe()
		go func() { sink.CloseWithError(a.watch(r, sink, revision, time.Duration(seconds)*time.Second)) }()
		return &http.Response{StatusCode: http.StatusOK, Body: events}, nil
	default:
		return answer(http.StatusOK, a.list(revision, query.Has("fieldSelector")))
	}
}

func (a *Apiserver) list(revision int64, empty bool) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if revision == 0 {
		revision = a.revision()
	}
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(revision)}}
	if !empty {
		a.Loads.Add(1)
		list.Items = slices.Collect(maps.Values(a.state(revision)))
	}
	encoded, _ := json.Marshal(list)
	return string(encoded)
}

// watch sends a bookmark 2 s before its timeout, as a real one does.
func (a *Apiserver) watch(r *http.Request, to io.Writer, revision int64, timeout time.Duration) error {
	const step = 10 * time.Millisecond
	a.mu.Lock()
	started, cuts := a.started, a.cuts
	a.mu.Unlock()
	if revision < started {
		_, err := io.WriteString(to, `{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}`+"\n")
		return err
	}
	for left := timeout; left > 0 || a.Hung.Load(); left -= step {
		select {
		case <-r.Context().Done():
			return r.Context().Err()
		case <-time.After(step):
		}
		if a.Down.Load() {
			return io.ErrUnexpectedEOF
		} else if a.Stalled.Load() || a.Hung.Load() {
			continue
		}
		a.mu.Lock()
		if a.cuts != cuts {
			a.mu.Unlock()
			return nil
		}
		due := slices.Clone(a.writes[min(revision, a.revision())-1:])
		if revision += int64(len(due)); left == 2*time.Second {
			due = append(due, write{watch.Bookmark, corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: fmt.Sprint(a.revision())}}})
		}
		a.mu.Unlock()
		for _, w := range slices.DeleteFunc(due, func(w write) bool { return w.kind == "" }) {
			w.pod.TypeMeta = metav1.TypeMeta{Kind: "Pod", APIVersion: "v1"}
			encoded, _ := json.Marshal(w.pod)
			if _, err := fmt.Fprintf(to, "{\"type\":%q,\"object\":%s}\n", w.kind, encoded); err != nil {
				return err
			}
		}
	}
	return nil
}
