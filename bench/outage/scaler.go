package outage

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedapps "k8s.io/client-go/kubernetes/typed/apps/v1"
)

const (
	deploymentName            = "web"
	fewReplicas, manyReplicas = 2, 10

	// patience bounds a wait for what should take seconds, and attemptTimeout each request in it.
	patience, attemptTimeout = 2 * time.Minute, 10 * time.Second
)

// persist repeats attempt until it succeeds, and returns how long that took.
func persist(ctx context.Context, attempt func(context.Context) error) (time.Duration, error) {
	for start := time.Now(); ; time.Sleep(pollInterval) {
		limited, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(limited)
		if cancel(); err == nil || ctx.Err() != nil {
			return time.Since(start), ctx.Err()
		} else if time.Since(start) > patience {
			return time.Since(start), fmt.Errorf("still after %s: %w", patience, err)
		}
	}
}

// A scaler keeps resizing a Deployment, which takes the controller manager, the scheduler and kubelets.
type scaler struct {
	deployments typedapps.DeploymentInterface
}

func (s *scaler) create(ctx context.Context) error {
	labels := map[string]string{"app": deploymentName}
	_, err := s.deployments.Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: deploymentName},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(fewReplicas)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: deploymentName, Image: deploymentName}}},
			},
		},
	}, metav1.CreateOptions{})
	return err
}

// run scales down and up until done is closed, and returns how long each way up took.
func (s *scaler) run(ctx context.Context, done <-chan struct{}) (ups []time.Duration, _ error) {
	for {
		if _, err := s.scale(ctx, fewReplicas); err != nil {
			return ups, err
		}
		took, err := s.scale(ctx, manyReplicas)
		if ups = append(ups, took); err != nil {
			return ups, err
		}
		select {
		case <-done:
			return ups, nil
		case <-time.After(time.Second):
		}
	}
}

// scale returns once exactly so many pods are available.
func (s *scaler) scale(ctx context.Context, replicas int32) (time.Duration, error) {
	return persist(ctx, func(ctx context.Context) error {
		got, err := s.deployments.Get(ctx, deploymentName, metav1.GetOptions{})
		if err == nil && *got.Spec.Replicas != replicas {
			got, err = s.deployments.Patch(ctx, deploymentName, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas), metav1.PatchOptions{})
		}
		if err == nil && (got.Status.ObservedGeneration != got.Generation || got.Status.AvailableReplicas != replicas) {
			err = fmt.Errorf("the Deployment has %d of %d pods", got.Status.AvailableReplicas, replicas)
		}
		return err
	})
}
