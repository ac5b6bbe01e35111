package seed

import (
	"context"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/bench/load"
)

// podsAtOnce is how many are written before the watch cache is waited for. One that falls behind lists anew.
const podsAtOnce = 2000

// storePods writes pods to etcd as the apiserver would, which takes a fraction of the time.
// Each has a revision of its own, as a watch needs.
func (c *Cluster) storePods(ctx context.Context, count int, pod func(i int) *corev1.Pod) error {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{c.cp.EtcdURL()}, Logger: zap.NewNop(), Context: ctx})
	if err != nil {
		return err
	}
	defer etcd.Close()
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	for first := 0; first < count; first += podsAtOnce {
		if err := load.ForEach(ctx, min(podsAtOnce, count-first), func(ctx context.Context, i int) error {
			p := pod(first + i)
			encoded, err := runtime.Encode(encoder, p)
			if err == nil {
				_, err = etcd.Put(ctx, strings.Join([]string{"/registry/pods", p.Namespace, p.Name}, "/"), string(encoded))
			}
			return err
		}); err != nil {
			return err
		}
		// A consistent LIST is answered once the watch cache has caught up.
		if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := c.cp.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
			return err == nil, nil
		}); err != nil {
			return err
		}
	}
	return nil
}
