package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
)

// Each fuzzer asks two things. Whatever bytes the mirror accepts, it must be able to pass on. And
// whatever Kubernetes can decode is encoded again as an apiserver would send it, which the mirror
// must read and write just as Kubernetes does.

const laterRevision = 1234567890

var metadataType = metav1.TypeMeta{APIVersion: metadataAPI, Kind: metadataKind}

// selected is all that the mirror decodes of an object.
type selected struct {
	key, node, phase string
	revision         int64
	labels           Labels
}

func selectedOf(o *Object) selected { return selected{o.Key, o.Node, o.Phase, o.Revision, o.Labels} }

func encodingOf(protobuf bool) Encoding {
	if protobuf {
		return Protobuf
	}
	return JSON
}

func isRevision(text string) bool {
	revision, err := strconv.ParseInt(text, 10, 64)
	return err == nil && revision > 0 && strconv.FormatInt(revision, 10) == text
}

// storable applies those of the apiserver's validations that the mirror relies on.
func storable(o metav1.Object) bool {
	for key, value := range o.GetLabels() {
		if strings.Contains(key+value, "\x00") {
			return false
		}
	}
	return o.GetName() != "" && o.GetNamespace() != "" && !strings.Contains(o.GetNamespace()+o.GetName(), "/") && isRevision(o.GetResourceVersion())
}

func expectSelected(t *testing.T, got *Object, want metav1.Object, node string, phase corev1.PodPhase) {
	t.Helper()
	labels := map[string]string{}
	for key := range want.GetLabels() {
		if got.Labels.Has(key) {
			labels[key] = got.Labels.Get(key)
		}
	}
	if got.Namespace() != want.GetNamespace() || got.Name() != want.GetName() || strconv.FormatInt(got.Revision, 10) != want.GetResourceVersion() ||
		got.Node != node || got.Phase != string(phase) || !maps.Equal(labels, want.GetLabels()) || strings.Count(string(got.Labels), "\x00") != 2*len(labels) {
		t.Errorf("read %#v from %q, which to Kubernetes is %+v", selectedOf(got), got.encoded, want)
	}
}

func expectBytes(t *testing.T, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Errorf("wrote %q, want %q", got, want)
	}
}

func expectOnlyTheRevisionChanges(t *testing.T, kind *Kind, o *Object) {
	t.Helper()
	want := selectedOf(o)
	want.revision = laterRevision
	if got := selectedOf(kind.At(o, laterRevision)); got != want {
		t.Errorf("%q goes away as %#v, want %#v", o.encoded, got, want)
	}
}

func readAll(kind *Kind, body []byte) (list List, objects []*Object, err error) {
	list, err = kind.ReadList(bytes.NewReader(body), func(o *Object) error { objects = append(objects, o); return nil })
	return list, objects, err
}

func writeAll(form Form, meta metav1.ListMeta, objects []*Object) []byte {
	size := 0
	for _, o := range objects {
		size += form.ItemSize(o)
	}
	head, tail := form.Around(meta, size)
	return slices.Concat([]byte(head), written(func(w *bufio.Writer) { form.WriteItems(w, objects) }), []byte(tail))
}

func writeEvent(form Form, event Event) []byte {
	return written(func(w *bufio.Writer) { form.WriteEvent(w, event) })
}

func expectListSurvivesIfAccepted(t *testing.T, kind *Kind, body []byte) {
	t.Helper()
	list, objects, err := readAll(kind, body)
	if err != nil {
		return
	}
	for _, o := range objects {
		expectOnlyTheRevisionChanges(t, kind, o)
	}
	sent := writeAll(kind.Form(false), metav1.ListMeta{ResourceVersion: strconv.FormatInt(list.Revision, 10)}, objects)
	again, same, err := readAll(kind, sent)
	if err != nil || again.Revision != list.Revision || !slices.EqualFunc(objects, same, (*Object).Same) {
		t.Errorf("%q was passed on as %q: %v", body, sent, err)
	}
}

// mustRead takes a list that an apiserver could have sent.
func mustRead(t *testing.T, kind *Kind, body []byte, revision string, items int) []*Object {
	t.Helper()
	list, objects, err := readAll(kind, body)
	if err != nil || list.Envelope != kind.Envelope || strconv.FormatInt(list.Revision, 10) != revision || len(objects) != items {
		t.Fatalf("read %+v and %d objects from %q: %v", list, len(objects), body, err)
	}
	return objects
}

func FuzzListsAgreeWithKubernetes(f *testing.F) {
	for _, protobuf := range []bool{false, true} {
		for _, items := range [][]corev1.Pod{{}, {awkwardPod(1)}, {awkwardPod(1), awkwardPod(2)}} {
			f.Add(encode(encodingOf(protobuf), &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "200"}, Items: items}), protobuf)
		}
		for _, list := range listsWithRepeatedFields(encodingOf(protobuf)) {
			f.Add(list, protobuf)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte, protobuf bool) {
		kind := podKind(encodingOf(protobuf))
		kind.Envelope.Kind = "PodList"
		expectListSurvivesIfAccepted(t, kind, body)

		library := serializerOf(kind.Encoding).Serializer
		decoded, _ := runtime.Decode(library, body)
		pods, ok := decoded.(*corev1.PodList)
		if !ok || pods.Continue != "" || !isRevision(pods.ResourceVersion) {
			return
		}
		pods.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}
		pods.Items = slices.DeleteFunc(append([]corev1.Pod{}, pods.Items...), func(pod corev1.Pod) bool { return !storable(&pod) })
		sent, err := runtime.Encode(library, pods)
		if err != nil {
			return
		}
		objects := mustRead(t, kind, sent, pods.ResourceVersion, len(pods.Items))
		metadata := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: metadataAPI, Kind: metadataKind + "List"}, ListMeta: pods.ListMeta}
		for i, pod := range pods.Items {
			expectSelected(t, objects[i], &pod, pod.Spec.NodeName, pod.Status.Phase)
			metadata.Items = append(metadata.Items, metav1.PartialObjectMetadata{TypeMeta: metadataType, ObjectMeta: pod.ObjectMeta})
		}
		expectBytes(t, writeAll(kind.Form(false), pods.ListMeta, objects), sent)
		expectBytes(t, writeAll(kind.Form(true), pods.ListMeta, objects), []byte(runtime.EncodeOrDie(library, metadata)))
	})
}

// Whoever may create a custom resource chooses all of its JSON but the metadata.
func FuzzCustomResourcesAgreeWithKubernetes(f *testing.F) {
	f.Add([]byte(`{"kind":"W","metadata":{"name":"w","namespace":"a","resourceVersion":"7","labels":{"a":"b","":""}},"spec":{"nodeName":"lie"}}`))
	f.Add([]byte(`{"kind":"W","a":[{"metadata":{"name":"lie"}},"\\\"}",1e3,null],"metadata.resourceVersion":"1","Metadata":{},` +
		`"metadata":{"annotations":{"resourceVersion":"\u2028\ud83d\ude00"},"name":"w","namespace":"a","resourceVersion":"7"}}`))
	f.Fuzz(func(t *testing.T, item []byte) {
		kind := &Kind{Encoding: JSON, APIVersion: "example.com/v1", Name: "Widget", Namespaced: true, Envelope: Envelope{Kind: "WidgetList", Sorted: true}}
		expectListSurvivesIfAccepted(t, kind, slices.Concat([]byte(`{"metadata":{"resourceVersion":"200"},"items":[`), item, []byte("]}")))

		var widget unstructured.Unstructured
		if widget.UnmarshalJSON(item) != nil || !storable(&widget) {
			return
		}
		widget.SetAPIVersion(kind.APIVersion)
		widget.SetKind(kind.Name)
		widget.SetLabels(widget.GetLabels()) // the apiserver keeps none that are not text
		list := &unstructured.UnstructuredList{Items: []unstructured.Unstructured{widget}}
		list.SetAPIVersion(kind.APIVersion)
		list.SetKind(kind.Envelope.Kind)
		list.SetResourceVersion("200")
		if err := unstructured.SetNestedField(list.Object, "", "metadata", "continue"); err != nil {
			t.Fatal(err)
		}
		sent := []byte(runtime.EncodeOrDie(unstructured.UnstructuredJSONScheme, list))
		objects := mustRead(t, kind, sent, "200", 1)
		expectSelected(t, objects[0], &widget, "", "")
		expectBytes(t, writeAll(kind.Form(false), metav1.ListMeta{ResourceVersion: "200"}, objects), sent)

		widget.SetResourceVersion(strconv.Itoa(laterRevision))
		expectBytes(t, writeEvent(kind.Form(false), Event{watch.Deleted, kind.At(objects[0], laterRevision)}),
			frameOf(t, JSON, watch.Deleted, []byte(runtime.EncodeOrDie(unstructured.UnstructuredJSONScheme, &widget))))
	})
}

func onlyEvent(t *testing.T, kind *Kind, frame []byte) (event Event, err error) {
	t.Helper()
	events := 0
	for event, err = range kind.ReadEvents(bytes.NewReader(frame)) {
		events++
	}
	if events != 1 {
		t.Fatalf("read %d events from %q", events, frame)
	}
	return event, err
}

func FuzzWatchesAgreeWithKubernetes(f *testing.F) {
	for _, protobuf := range []bool{false, true} {
		encoding, pod := encodingOf(protobuf), awkwardPod(1)
		added := encodeEvent(f, encoding, watch.Added, &pod)
		f.Add(added, protobuf)
		f.Add(slices.Concat(added, encodeEvent(f, encoding, watch.Error, &apierrors.NewResourceExpired("too old").ErrStatus)), protobuf)
		f.Add(encodeEvent(f, encoding, watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}}), protobuf)
	}
	f.Fuzz(func(t *testing.T, body []byte, protobuf bool) {
		kind := podKind(encodingOf(protobuf))
		for event, err := range kind.ReadEvents(bytes.NewReader(body)) {
			if err != nil {
				break
			}
			expectOnlyTheRevisionChanges(t, kind, event.Object)
			sent := writeEvent(kind.Form(false), Event{watch.Modified, event.Object})
			if again, err := onlyEvent(t, kind, sent); err != nil || again.Type != watch.Modified || selectedOf(again.Object) != selectedOf(event.Object) {
				t.Errorf("%q was passed on as %q: %v", event.Object.encoded, sent, err)
			}
		}

		library := serializerOf(kind.Encoding)
		frames := library.StreamSerializer.NewFrameReader(io.NopCloser(bytes.NewReader(body)))
		events := restwatch.NewDecoder(streaming.NewDecoder(frames, library.StreamSerializer.Serializer), library.Serializer)
		for what, object, err := events.Decode(); err == nil; what, object, err = events.Decode() {
			switch object := object.(type) {
			case *corev1.Pod:
				if what != watch.Error && storable(object) {
					expectPodEventAgrees(t, kind, what, object)
				}
			case *metav1.Status:
				expectFailureAgrees(t, kind, object)
			}
		}
	})
}

func expectPodEventAgrees(t *testing.T, kind *Kind, what watch.EventType, pod *corev1.Pod) {
	t.Helper()
	library := serializerOf(kind.Encoding).Serializer
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	encoded, err := runtime.Encode(library, pod)
	if err != nil {
		return
	}
	sent := frameOf(t, kind.Encoding, what, encoded)
	event, err := onlyEvent(t, kind, sent)
	if err != nil {
		t.Fatalf("%q: %v", sent, err)
	}
	expectSelected(t, event.Object, pod, pod.Spec.NodeName, pod.Status.Phase)
	expectBytes(t, writeEvent(kind.Form(false), event), sent)
	metadata := runtime.EncodeOrDie(library, &metav1.PartialObjectMetadata{TypeMeta: metadataType, ObjectMeta: pod.ObjectMeta})
	expectBytes(t, writeEvent(kind.Form(true), event), frameOf(t, kind.Encoding, what, []byte(metadata)))

	pod.ResourceVersion = strconv.Itoa(laterRevision)
	expectBytes(t, writeEvent(kind.Form(false), Event{watch.Deleted, kind.At(event.Object, laterRevision)}), encodeEvent(t, kind.Encoding, watch.Deleted, pod))
}

func expectFailureAgrees(t *testing.T, kind *Kind, want *metav1.Status) {
	t.Helper()
	_, err := onlyEvent(t, kind, encodeEvent(t, kind.Encoding, watch.Error, want))
	got, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || got.ErrStatus.Code != want.Code || got.ErrStatus.Reason != want.Reason || got.ErrStatus.Message != want.Message {
		t.Errorf("read %#v, want %+v", err, want)
	}
}
