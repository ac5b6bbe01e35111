package load

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestEventsAreReadUntilTheirEndOrAFault(t *testing.T) {
	frame := func(kind watch.EventType, object runtime.Object) []byte {
		raw, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
		if err != nil {
			t.Fatal(err)
		}
		event, err := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: raw}}).Marshal()
		if err != nil {
			t.Fatal(err)
		}
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
	}
	pod := func(version string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
	}
	stream := slices.Concat(frame(watch.Modified, pod("7")), frame(watch.Bookmark, pod("9")))
	both := []Event{{"7", true}, {"9", false}}
	for _, tt := range []struct {
		name   string
		stream []byte
		want   []Event
		clean  bool
	}{
		{"whole", stream, both, true},
		{"cut short", stream[:len(stream)-1], both[:1], false},
		{"an error", slices.Concat(stream, frame(watch.Error, &metav1.Status{Code: 410})), both, false},
	} {
		var got []Event
		err := ReadEvents(bytes.NewReader(tt.stream), func(e Event) { got = append(got, e) })
		if !slices.Equal(got, tt.want) || (err == nil) != tt.clean {
			t.Errorf("%s: got %v, %v; want %v, clean: %t", tt.name, got, err, tt.want, tt.clean)
		}
	}
}
