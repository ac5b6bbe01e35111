package load

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

var digestSeed = maphash.MakeSeed()

// A podDigest stands in for a pod in an informer's store. Any change of the pod changes its sum.
type podDigest struct {
	metav1.ObjectMeta
	sum uint64
}

func digestOf(object any) (any, error) {
	pod, whole := object.(*corev1.Pod)
	if !whole {
		return object, nil
	}
	encoded, err := pod.Marshal()
	return &podDigest{metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}, maphash.Bytes(digestSeed, encoded)}, err
}

// KeepDigests has an informer of pods keep only what Differences needs.
func (i Informer) KeepDigests() error { return i.SetTransform(digestOf) }

// Differences lists all pods, and counts the nodes whose informers hold anything else than their own.
func (c *Client) Differences(ctx context.Context, byNode map[string]Informer) (nodes int, _ error) {
	want := map[string]map[string]uint64{}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = 10_000, 0
	if err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		pod := object.(*corev1.Pod)
		if want[pod.Spec.NodeName] == nil {
			want[pod.Spec.NodeName] = map[string]uint64{}
		}
		digest, err := digestOf(pod)
		want[pod.Spec.NodeName][pod.Namespace+"/"+pod.Name] = digest.(*podDigest).sum
		return err
	}); err != nil {
		return 0, fmt.Errorf("list all pods: %w", err)
	}
	for node, informer := range byNode {
		got := map[string]uint64{}
		for _, object := range informer.GetStore().List() {
			digest := object.(*podDigest)
			got[digest.Namespace+"/"+digest.Name] = digest.sum
		}
		if !maps.Equal(got, want[node]) {
			nodes++
		}
	}
	return nodes, nil
}
