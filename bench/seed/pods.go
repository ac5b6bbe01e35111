package seed

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

const (
	// PodBytes is the size of an application pod as JSON, managed fields included.
	PodBytes = 4096
	// OneAppSelector picks the pods of the first application.
	OneAppSelector = "app%3Dapp-0000"

	appNamespaces    = 20
	podsPerApp       = 10
	configAnnotation = "example.com/config"
)

// Pods spreads count application pods over the nodes and twenty namespaces.
func (c *Cluster) Pods(ctx context.Context, count int) error {
	return c.MorePods(ctx, 0, count, c.Nodes)
}

// WaitingPods creates application pods that no scheduler takes, so that they need no node.
func WaitingPods(ctx context.Context, cp *controlplane.ControlPlane, count int) error {
	return (&Cluster{Nodes: []string{""}, cp: cp}).Pods(ctx, count)
}

// MorePods adds count application pods to those that exist, on the given nodes only.
func (c *Cluster) MorePods(ctx context.Context, existing, count int, nodes []string) error {
	if err := c.createPods(ctx, existing, count, nodes); err != nil {
		return fmt.Errorf("seed %d pods: %w", count, err)
	}
	return nil
}

func (c *Cluster) createPods(ctx context.Context, first, count int, nodes []string) error {
	if err := c.createAppNamespaces(ctx); err != nil {
		return err
	}
	// The apiserver adds defaults and managed fields, so ask it what a pod looks like.
	sample := appPod(first, 1, nodes)
	sample, err := c.cp.Client.CoreV1().Pods(sample.Namespace).Create(ctx, sample, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(sample)
	if err != nil {
		return err
	}
	return c.storePods(ctx, count, func(i int) *corev1.Pod {
		own, pod := appPod(first+i, max(0, PodBytes-len(encoded)), nodes), sample.DeepCopy()
		pod.Namespace, pod.Name, pod.UID, pod.Labels, pod.Annotations = own.Namespace, own.Name, uuid.NewUUID(), own.Labels, own.Annotations
		main := &pod.Spec.Containers[0]
		pod.Spec.NodeName, main.Image, main.Env = own.Spec.NodeName, own.Spec.Containers[0].Image, own.Spec.Containers[0].Env
		return pod
	})
}

// PodPath returns where the i-th application pod is.
func (c *Cluster) PodPath(i int) string {
	pod := appPod(i, 0, c.Nodes)
	return "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
}

func (c *Cluster) createAppNamespaces(ctx context.Context) error {
	return load.ForEach(ctx, appNamespaces, func(ctx context.Context, i int) error {
		return c.ensureNamespace(ctx, appNamespace(i))
	})
}

func appNamespace(app int) string { return fmt.Sprintf("team-%02d", app%appNamespaces) }
func appName(app int) string      { return fmt.Sprintf("app-%04d", app) }

// appPod is the same for the same arguments, so that runs are comparable.
func appPod(i, configBytes int, nodes []string) *corev1.Pod {
	app := i / podsPerApp
	ofApp, ofPod := rand.New(rand.NewPCG(1, uint64(app))), rand.New(rand.NewPCG(2, uint64(i)))
	name, revision := appName(app), fmt.Sprintf("%08x", ofApp.Uint32())
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   appNamespace(app),
			Name:        fmt.Sprintf("%s-%s-%05d", name, revision, i),
			Labels:      map[string]string{"app": name, "pod-template-hash": revision},
			Annotations: map[string]string{configAnnotation: configText(ofPod, configBytes)},
		},
		Spec: corev1.PodSpec{
			NodeName: nodes[i%len(nodes)],
			Containers: []corev1.Container{{
				Name:  "main",
				Image: fmt.Sprintf("registry.example/%s:%016x", name, ofApp.Uint64()),
				Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
				Env: []corev1.EnvVar{
					{Name: "LOG_LEVEL", Value: "info"},
					{Name: "DATABASE_HOST", Value: name + "-db." + appNamespace(app) + ".svc"},
					{Name: "INSTANCE_ID", Value: fmt.Sprintf("%016x", ofPod.Uint64())},
				},
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
				}},
			}},
		},
	}
	if pod.Spec.NodeName == "" {
		pod.Spec.SchedulerName = "none"
	}
	return pod
}

// configText mixes repeated words with random digits, so it compresses in part.
func configText(random *rand.Rand, size int) string {
	keys := []string{"upstream.checksum", "feature.rollout", "tracing.sampler", "cache.generation", "sidecar.revision"}
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "%s=%08x;", keys[random.IntN(len(keys))], random.Uint32())
	}
	return text.String()[:size]
}
