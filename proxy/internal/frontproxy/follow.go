package frontproxy

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"seawall.dev/seawall/proxy/internal/changes"
)

// Follow keeps the settings current until ctx ends. configMaps are those of
// Namespace. A deletion changes nothing, since the apiservers' flags stand.
func (f *FrontProxy) Follow(ctx context.Context, configMaps changes.Client[*corev1.ConfigMapList]) {
	learn := func(configMap *corev1.ConfigMap) { f.Learn(configMap.Data) }
	changes.Follow(ctx, configMaps, changes.Feed[corev1.ConfigMap]{
		Name:          "ConfigMap " + Namespace + "/" + ConfigMapName,
		FieldSelector: "metadata.name=" + ConfigMapName,
		Changed:       learn,
		Loaded: func(all []*corev1.ConfigMap) {
			for _, configMap := range all {
				learn(configMap)
			}
		},
	})
}
