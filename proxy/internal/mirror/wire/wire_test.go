package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

func podKind(encoding Encoding) *Kind {
	return &Kind{Encoding: encoding, APIVersion: "v1", Name: "Pod", Namespaced: true}
}

// awkwardPod has text that looks like the fields which the mirror reads.
func awkwardPod(i int) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "a", Name: fmt.Sprint("p", i), ResourceVersion: fmt.Sprint(90 + i), Labels: map[string]string{"empty": "", "app": "web", "web": "app"},
			Annotations:     map[string]string{"resourceVersion": `"},"spec":{"nodeName":"lie"} \" <é>`},
			OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "owner"}},
		},
		Spec:   corev1.PodSpec{NodeSelector: map[string]string{"nodeName": "lie"}, NodeName: "n1", Containers: []corev1.Container{{Name: "c"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func serializerOf(encoding Encoding) runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), encoding.MediaType())
	return info
}

func encode(encoding Encoding, object runtime.Object) []byte {
	return []byte(runtime.EncodeOrDie(scheme.Codecs.EncoderForVersion(serializerOf(encoding).Serializer, corev1.SchemeGroupVersion), object))
}

func encodeEvent(t testing.TB, encoding Encoding, what watch.EventType, object runtime.Object) []byte {
	return frameOf(t, encoding, what, encode(encoding, object))
}

func frameOf(t testing.TB, encoding Encoding, what watch.EventType, object []byte) []byte {
	var frame bytes.Buffer
	stream := serializerOf(encoding).StreamSerializer
	event, err := runtime.Encode(stream.Serializer, &metav1.WatchEvent{Type: string(what), Object: runtime.RawExtension{Raw: object}})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = stream.NewFrameWriter(&frame).Write(event)
	return frame.Bytes()
}

func written(write func(*bufio.Writer)) []byte {
	var out bytes.Buffer
	w := bufio.NewWriterSize(&out, 16) // smaller than a frame's start
	write(w)
	w.Flush()
	return out.Bytes()
}

func TestAListIsWrittenAsKubernetesWritesIt(t *testing.T) {
	for _, encoding := range []Encoding{JSON, Protobuf} {
		for _, count := range []int{0, 1, 3} {
			meta := metav1.ListMeta{ResourceVersion: "200"}
			list := &corev1.PodList{ListMeta: meta, Items: []corev1.Pod{}}
			for i := range count {
				list.Items = append(list.Items, awkwardPod(i))
			}
			kind, want := podKind(encoding), encode(encoding, list)
			var objects []*Object
			read, err := kind.ReadList(bytes.NewReader(want), func(o *Object) error { objects = append(objects, o); return nil })
			if err != nil || read.Revision != 200 || len(objects) != count {
				t.Fatalf("%v: read %+v and %d objects: %v", encoding, read, len(objects), err)
			}
			kind.Envelope = read.Envelope
			form, size := kind.Form(false), 0
			for i, o := range objects {
				size += form.ItemSize(o)
				if o.Key != fmt.Sprint("a/p", i) || o.Revision != int64(90+i) || o.Node != "n1" || o.Phase != "Running" ||
					o.Labels.Get("app") != "web" || o.Labels.Get("web") != "app" || !o.Labels.Has("empty") || o.Labels.Has("") {
					t.Errorf("%v: read %+v", encoding, o)
				}
			}
			head, tail := form.Around(meta, size)
			if got := head + string(written(func(w *bufio.Writer) { form.WriteItems(w, objects) })) + tail; got != string(want) {
				t.Errorf("%v: wrote %q, want %q", encoding, got, want)
			}
		}
	}
}

func TestAListThatBreaksOffIsAnError(t *testing.T) {
	for encoding, needless := range map[Encoding]string{JSON: "\n", Protobuf: unknownEnd} {
		whole := encode(encoding, &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "200"}, Items: []corev1.Pod{awkwardPod(1), awkwardPod(2)}})
		for size := range len(whole) - len(needless) {
			if _, err := podKind(encoding).ReadList(bytes.NewReader(whole[:size]), func(*Object) error { return nil }); err == nil {
				t.Fatalf("%v: %q passed for a whole list", encoding, whole[:size])
			}
		}
	}
}

// listsWithRepeatedFields each have one object, whose revision At could not replace.
func listsWithRepeatedFields(encoding Encoding) (lists [][]byte) {
	const metadata = `"metadata":{"name":"p","namespace":"a","resourceVersion":"1"`
	items := []string{"{" + metadata + `,"resourceVersion":"2"}}`, "{" + metadata + "}," + metadata + "}}"}
	if encoding == Protobuf {
		encoded, _ := (&metav1.ObjectMeta{Name: "p", Namespace: "a", ResourceVersion: "1"}).Marshal()
		items = []string{string(slices.Concat(appendHeader(nil, objectMetadata, len(encoded)), encoded, appendHeader(nil, objectMetadata, 0)))}
	}
	for _, item := range items {
		lists = append(lists, writeAll(podKind(encoding).Form(false), metav1.ListMeta{ResourceVersion: "200"}, []*Object{{encoded: []byte(item)}}))
	}
	return lists
}

func TestAnObjectThatRepeatsItsMetadataOrRevisionIsAnError(t *testing.T) {
	for _, encoding := range []Encoding{JSON, Protobuf} {
		for _, list := range listsWithRepeatedFields(encoding) {
			if _, _, err := readAll(podKind(encoding), list); !errors.Is(err, errRepeatedField) {
				t.Errorf("%q gave %v", list, err)
			}
		}
	}
}

func TestAnEventIsWrittenAsKubernetesWritesIt(t *testing.T) {
	for _, encoding := range []Encoding{JSON, Protobuf} {
		kind, pod := podKind(encoding), awkwardPod(9)
		sent := encodeEvent(t, encoding, watch.Modified, &pod)
		expired := encodeEvent(t, encoding, watch.Error, &apierrors.NewResourceExpired("too old").ErrStatus)
		var events []Event
		var failure error
		for event, err := range kind.ReadEvents(bytes.NewReader(slices.Concat(sent, expired, sent))) {
			events, failure = append(events, event), err
		}
		if len(events) != 2 || !apierrors.IsResourceExpired(failure) {
			t.Fatalf("%v: read %v and %v, want one event and a 410", encoding, events, failure)
		}
		pod.ResourceVersion = "123456" // longer, so that every length around it changes
		for want, event := range map[string]Event{
			string(sent): events[0],
			string(encodeEvent(t, encoding, watch.Deleted, &pod)): {watch.Deleted, kind.At(events[0].Object, 123456)},
		} {
			if got := written(func(w *bufio.Writer) { kind.Form(false).WriteEvent(w, event) }); string(got) != want {
				t.Errorf("%v: wrote %q, want %q", encoding, got, want)
			}
		}
	}
}
