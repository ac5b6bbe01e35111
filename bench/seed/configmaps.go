package seed

import (
	"context"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConfigMap creates one with that much text, which compresses in part.
func (c *Cluster) ConfigMap(ctx context.Context, namespace, name string, bytes int) error {
	_, err := c.cp.Client.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       map[string]string{"config": configText(rand.New(rand.NewPCG(3, 0)), bytes)},
	}, metav1.CreateOptions{})
	return err
}
