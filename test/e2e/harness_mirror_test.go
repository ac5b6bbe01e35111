package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

// eagerMirror has consistent reads wait for a proof, as a storm's do.
const eagerMirror = "rules: [{name: from-memory, match: {levels: [people, workloads], verbs: [list, watch]}, level: lowest}]"

func startMirror(t *testing.T, cp *controlplane.ControlPlane, opts controlplane.SeawallOptions, openCopies int) *controlplane.Seawall {
	t.Helper()
	check(t, cp.GrantMirror(t.Context()))
	s := startSeawallWith(t, cp, opts)
	waitForCopies(t, s, "open", openCopies)
	return s
}

// revokeMirror takes back what an earlier test's startMirror granted.
func revokeMirror(t *testing.T, cp *controlplane.ControlPlane) {
	t.Helper()
	if err := cp.Client.RbacV1().ClusterRoleBindings().Delete(t.Context(), "seawall-mirror", metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		check(t, err)
	}
	eventually(t, func() error {
		review, err := cp.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: controlplane.SeawallUser, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Resource: "pods"},
			},
		}, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed {
			return errors.New("seawall may still watch pods")
		}
		return err
	})
}

func waitForCopies(t *testing.T, s *controlplane.Seawall, state string, want int) {
	t.Helper()
	waitForMetric(t, s, "seawall_mirror_copy_state", labels{"state": state}, want)
}

// newReader returns a pod's token that may list and watch a resource everywhere.
func newReader(t *testing.T, cp *controlplane.ControlPlane, resources ...authorizationv1.ResourceAttributes) (account, controlplane.Identity) {
	t.Helper()
	a := newAccount(t, cp)
	for _, access := range resources {
		for _, access.Verb = range []string{"list", "watch"} {
			grant(t, cp, a.user, access)
		}
	}
	return a, a.newToken(t)
}

func mirrored(header http.Header) bool { return header.Get("Seawall-Mirror") == "served" }

func (r response) isMirrored() error {
	if r.code != http.StatusOK || !mirrored(r.header) {
		return fmt.Errorf("got %s, want an answer from the mirror", r)
	}
	return nil
}

// inflated reads no more than one gzip member, as some clients do.
func (r response) inflated() ([]byte, error) {
	if r.header.Get("Content-Encoding") != "gzip" {
		return r.body, nil
	}
	rest := bytes.NewReader(r.body)
	member, err := gzip.NewReader(rest)
	if err != nil {
		return nil, err
	}
	member.Multistream(false)
	body, err := io.ReadAll(member)
	if err == nil && rest.Len() > 0 {
		err = errors.New("there is more after the first gzip member")
	}
	return body, err
}

// withoutEnvelope returns the message inside a protobuf answer.
func withoutEnvelope(body []byte) ([]byte, error) {
	var envelope runtime.Unknown
	err := envelope.Unmarshal(bytes.TrimPrefix(body, []byte("k8s\x00")))
	return envelope.Raw, err
}

// listedIn reads any kind's list, since all have their metadata and items in the same fields.
func listedIn(body []byte) (list metav1.PartialObjectMetadataList, _ error) {
	if body[0] == '{' {
		return list, json.Unmarshal(body, &list)
	}
	message, err := withoutEnvelope(body)
	return list, errors.Join(err, list.Unmarshal(message))
}

// A frame is one event as it was sent.
type frame struct {
	kind   string
	object metav1.PartialObjectMetadata
	sent   []byte
}

// expired reports whether it is a 410.
func (f frame) expired() bool { return f.kind == "ERROR" && bytes.Contains(f.sent, []byte("Expired")) }

func (f frame) String() string { return f.kind + " " + versionOf(f.object) }

func versionOf(o metav1.PartialObjectMetadata) string {
	return o.Namespace + "/" + o.Name + "@" + o.ResourceVersion
}

func (f frame) endsReplay() bool {
	return f.object.Annotations[metav1.InitialEventsAnnotationKey] == "true"
}

func readFrame(from *bufio.Reader, protobuf bool) (f frame, err error) {
	if !protobuf {
		var event watchEvent
		if f.sent, err = from.ReadBytes('\n'); err == nil {
			err = json.Unmarshal(f.sent, &event)
		}
		f.kind, f.object = event.Type, event.Object
		return f, err
	}
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return f, err
	}
	f.sent = make([]byte, size)
	if _, err := io.ReadFull(from, f.sent); err != nil {
		return f, err
	}
	var event metav1.WatchEvent
	if err := event.Unmarshal(f.sent); err != nil {
		return f, err
	}
	message, err := withoutEnvelope(event.Object.Raw)
	if f.kind = event.Type; f.kind == "ERROR" {
		return f, err
	}
	return f, errors.Join(err, f.object.Unmarshal(message))
}

// A recording keeps all that a watch is sent.
type recording struct {
	mirrored bool

	mu     sync.Mutex
	frames []frame
	ended  error
}

func (c *client) record(t *testing.T, r request) *recording {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	in, err := c.open(ctx, r)
	check(t, err)
	if in.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", r.path, in.Status)
	}
	rec := &recording{mirrored: mirrored(in.Header)}
	var reading sync.WaitGroup
	t.Cleanup(func() { stop(); reading.Wait() })
	reading.Go(func() {
		defer in.Body.Close()
		body := io.Reader(in.Body)
		if in.Header.Get("Content-Encoding") == "gzip" { // since 1.37
			body = &gzipMembers{packed: bufio.NewReader(in.Body)}
		}
		from, protobuf := bufio.NewReader(body), strings.Contains(in.Header.Get("Content-Type"), "protobuf")
		for err == nil {
			var f frame
			f, err = readFrame(from, protobuf)
			rec.mu.Lock()
			if rec.ended = err; err == nil {
				rec.frames = append(rec.frames, f)
			}
			rec.mu.Unlock()
		}
	})
	return rec
}

// gzipMembers inflates a watch. By itself, gzip holds a member's end back until the next one comes.
type gzipMembers struct {
	packed *bufio.Reader
	member gzip.Reader
	within bool
}

func (g *gzipMembers) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if !g.within {
			if err := g.member.Reset(g.packed); err != nil {
				return 0, err
			}
			g.member.Multistream(false)
		}
		n, err = g.member.Read(p)
		if g.within = !errors.Is(err, io.EOF); !g.within {
			err = nil
		}
	}
	return n, err
}

func (r *recording) soFar() (_ []frame, ended error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.frames), r.ended
}

// awaitReplay returns a streaming list's objects and revision, and forgets them.
func (r *recording) awaitReplay(t *testing.T) (objects []string, revision string) {
	t.Helper()
	eventually(t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		end := slices.IndexFunc(r.frames, frame.endsReplay)
		if end < 0 {
			return fmt.Errorf("no end of the replay in %d events; ended: %w", len(r.frames), r.ended)
		}
		for _, f := range r.frames[:end] {
			objects = append(objects, f.String())
		}
		revision, r.frames = r.frames[end].object.ResourceVersion, r.frames[end+1:]
		return nil
	})
	return objects, revision
}

func (r *recording) awaitCleanEnd(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		if _, ended := r.soFar(); ended != io.EOF { //nolint:errorlint // readers return it bare
			return fmt.Errorf("the watch has not ended cleanly: %w", ended)
		}
		return nil
	})
}

var errExpired = errors.New("the watch ended with a 410")

// changes leaves out bookmarks, and fails if one lies about the events around it.
func (r *recording) changes() (changes []frame, _ error) {
	frames, ended := r.soFar()
	var reached int64
	for _, f := range frames {
		if f.expired() {
			return changes, errExpired
		}
		revision, _ := strconv.ParseInt(f.object.ResourceVersion, 10, 64)
		if revision < reached || revision == reached && f.kind != "BOOKMARK" {
			return nil, fmt.Errorf("%s came after revision %d", f, reached)
		}
		if reached = revision; f.kind != "BOOKMARK" {
			changes = append(changes, f)
		}
	}
	return changes, ended
}

// sameJSON is for the metadata of custom resources, whose keys the apiserver puts in another order.
func sameJSON(a, b []byte) bool {
	var first, second map[string]any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}

func firstDifference(got, want []byte) error {
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	from := max(0, at-60)
	return fmt.Errorf("from byte %d the mirror has %.200q, and the apiserver %.200q", from, got[from:], want[from:])
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
