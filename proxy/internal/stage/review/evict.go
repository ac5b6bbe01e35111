package review

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"seawall.dev/seawall/proxy/internal/apiserver/reflector"
)

type objectFeed = reflector.Feed[metav1.PartialObjectMetadata]

// Follow evicts answers as the cluster changes, until ctx ends. That only
// shortens the wait for a revocation; the TTL alone guarantees it.
func (c *Cache) Follow(ctx context.Context, client metadata.Interface) {
	var feeds sync.WaitGroup
	for resource, affected := range map[string][]basis{
		"roles":               {onAllRBAC},
		"rolebindings":        {onAllRBAC},
		"clusterroles":        {onAllRBAC, onClusterRBAC},
		"clusterrolebindings": {onAllRBAC, onClusterRBAC},
	} {
		changed := func(*metav1.PartialObjectMetadata) { c.memory.evict("rbac", affected...) }
		feeds.Go(func() {
			reflector.Follow(ctx, client.Resource(rbacv1.SchemeGroupVersion.WithResource(resource)), objectFeed{
				Name:    resource,
				Changed: changed,
				Deleted: changed,
				Loaded:  func([]*metav1.PartialObjectMetadata) { c.memory.evict("relist", affected...) },
			})
		})
	}
	reflector.Follow(ctx, client.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")), objectFeed{
		Name:    "serviceaccounts",
		Deleted: func(account *metav1.PartialObjectMetadata) { c.memory.evictAccount(string(account.UID)) },
		Loaded:  func([]*metav1.PartialObjectMetadata) { c.memory.evict("relist", onAccounts, onClusterRBAC) },
	})
	feeds.Wait()
}
