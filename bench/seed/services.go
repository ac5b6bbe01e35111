package seed

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"seawall.dev/seawall/bench/load"
)

// Services creates one Service for each of the first count applications.
func (c *Cluster) Services(ctx context.Context, count int) error {
	if err := c.createAppNamespaces(ctx); err != nil {
		return err
	}
	return load.ForEach(ctx, count, func(ctx context.Context, app int) error {
		labels := map[string]string{"app": appName(app)}
		_, err := c.cp.Client.CoreV1().Services(appNamespace(app)).Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: appName(app), Labels: labels},
			Spec: corev1.ServiceSpec{
				Selector: labels,
				Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("seed %d Services: %w", count, err)
		}
		return nil
	})
}
