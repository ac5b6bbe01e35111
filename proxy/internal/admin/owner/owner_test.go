package owner

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes/fake"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/queue/window"
)

const namespace = "telemetry"

// newFinder has a fake apiserver, since a real one cannot follow the test's clock.
func newFinder(objects ...runtime.Object) (*Finder, *fake.Clientset) {
	client := fake.NewClientset(objects...)
	return New(Config{Client: client, Calm: func() bool { return true }, Window: window.New(window.Config{
		AllowedDelay: 100 * time.Millisecond, FirstLoadDelay: time.Second, Queue: pool.Queue{MaxWait: 4 * time.Second, MaxLength: 100}, Now: time.Now,
	}, prometheus.NewRegistry())}, new(Owners)), client
}

var agent = corev1.ObjectReference{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: namespace, Name: "agent", UID: "1"}

func TestAnEventIsUpdatedAtMostEveryTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, client := newFinder()
		for range 25 {
			if err := f.tell(t.Context(), agent, stormReason, "\x1b"+strings.Repeat("€", 1000)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
		events, err := client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{})
		if err != nil || len(events.Items) != 1 {
			t.Fatalf("got %v, %v", events, err)
		}
		if e := events.Items[0]; e.Count != 3 || len(e.Message) > mostMessageBytes || !utf8.ValidString(e.Message) || strings.Contains(e.Message, "\x1b") {
			t.Errorf("got %+v", e)
		}
	})
}

func TestAnEventWaitsForACalmApiserver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, client := newFinder()
		calmAt := time.Now().Add(callTimeout * 3 / 2)
		f.config.Calm = func() bool { return time.Now().After(calmAt) }
		if err := f.tell(t.Context(), agent, stormReason, "message"); err == nil || len(client.Actions()) > 0 {
			t.Errorf("got %v after %v", err, client.Actions())
		}
		if err := f.tell(t.Context(), agent, stormReason, "message"); err != nil {
			t.Error(err)
		}
	})
}

func TestOwnersFollowOnlySoundReferences(t *testing.T) {
	owned := func(name, api, kind, owner string, uid types.UID) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{
			{APIVersion: api, Kind: kind, Name: owner, UID: uid, Controller: new(true)},
		}}
	}
	set := &appsv1.ReplicaSet{ObjectMeta: owned("web-1", "apps/v1", "Deployment", "web", "2")}
	for _, c := range []struct {
		pod  metav1.ObjectMeta
		want string
	}{
		{owned("p", "apps/v1", "ReplicaSet", "web-1", set.UID), "Deployment web"},
		{owned("p", "apps/v1", "ReplicaSet", "web-1", "another"), "ReplicaSet web-1"},
		{owned("p", "batch/v1", "Job", "backup", "3"), "Job backup"},
		{owned("p", "apps/v1", "ReplicaSet", "a/b", "4"), "Pod p"},
		{owned("p", "v1", "Node", "node-1", "5"), "Pod p"},
	} {
		f, _ := newFinder(set, &corev1.Pod{ObjectMeta: c.pod})
		caller := new(exchange.Caller)
		caller.User.Name = serviceaccount.MakeUsername(namespace, "default")
		caller.User.Extra = map[string][]string{serviceaccount.PodNameKey: {"p"}, serviceaccount.PodUIDKey: {"p"}}
		groups, err := f.ownersOf(t.Context(), []*exchange.Caller{caller})
		if err != nil {
			t.Fatal(err)
		}
		if got := describe(groups, nil); got.Kind+" "+got.Name != c.want {
			t.Errorf("%v gave %+v, want %s", c.pod.OwnerReferences, got, c.want)
		}
	}
}
