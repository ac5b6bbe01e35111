package scenario

import (
	"context"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

func (l *lab) allowEvents(ctx context.Context) error {
	return l.cluster.AllowAccounts(ctx, stormNamespace, "events", rbacv1.PolicyRule{
		APIGroups: []string{corev1.GroupName}, Resources: []string{"events"}, Verbs: []string{"create"},
	})
}

// writeStorm never retries, so that its rate is the same on every route.
func (s OtherStorms) writeStorm() disturbance {
	events := make([]load.Write, s.Nodes)
	return disturbance{
		name: "write", duration: s.Duration, overrun: load.Timeout,
		description: fmt.Sprintf("%s agents together create %s Events a second", report.Count(s.Nodes), report.Count(s.WriteRate)),
		prepare: func(_ context.Context, st *stage) (err error) {
			for i := 0; i < len(events) && err == nil; i++ {
				events[i], err = eventAbout(fmt.Sprintf("%s-%d", stormWorkload, i), st.lab.cluster.Nodes[i])
			}
			return err
		},
		send: func(ctx context.Context, st *stage) {
			schedule := load.Schedule{Clients: s.Nodes, Every: time.Duration(s.Nodes) * time.Second / time.Duration(s.WriteRate), For: s.Duration}
			schedule.Measure(ctx, &st.requests, load.Timeout, func(ctx context.Context, turn load.Turn) error {
				return st.agents[turn.Client].Write(ctx, events[turn.Client])
			})
		},
	}
}

// eventAbout leaves the name to the apiserver, so that one body serves every time.
func eventAbout(pod, node string) (load.Write, error) {
	encoder := scheme.Codecs.WithoutConversion().EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	body, err := runtime.Encode(encoder, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: stormNamespace, Name: pod},
		Source:         corev1.EventSource{Component: stormWorkload, Host: node},
		Type:           corev1.EventTypeWarning,
		Reason:         "ExportFailed",
		Message:        "The collector refused a batch of samples, which will be sent again",
		FirstTimestamp: metav1.Now(),
		LastTimestamp:  metav1.Now(),
		Count:          1,
	})
	return load.Write{
		Method: http.MethodPost, Path: "/api/v1/namespaces/" + stormNamespace + "/events", ContentType: runtime.ContentTypeProtobuf, Body: body,
	}, err
}
