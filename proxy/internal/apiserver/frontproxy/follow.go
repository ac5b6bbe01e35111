package frontproxy

import (
	"context"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/reflector"
)

// A broken watch is silent, so the settings are also read on a timer.
const (
	confirmationInterval = 10 * time.Second
	confirmationLifetime = 25 * time.Second
)

// Follow keeps the settings current until ctx ends. configMaps are those of
// Namespace.
func (f *FrontProxy) Follow(ctx context.Context, configMaps corev1client.ConfigMapInterface) {
	var confirming sync.WaitGroup
	defer confirming.Wait()
	confirming.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { f.confirm(ctx, configMaps) }, confirmationInterval)
	})
	learn := func(configMap *corev1.ConfigMap) { f.Learn(configMap.Data) }
	reflector.Follow(ctx, configMaps, reflector.Feed[corev1.ConfigMap]{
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

func (f *FrontProxy) confirm(ctx context.Context, configMaps corev1client.ConfigMapInterface) {
	ctx, cancel := context.WithTimeout(ctx, confirmationInterval)
	defer cancel()
	sent := time.Now()
	configMap, err := configMaps.Get(ctx, ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return // the watch logs the same failure
	}
	if settings, err := decodeSettings(configMap.Data); err == nil && reflect.DeepEqual(settings, f.settings.Load()) {
		f.confirmed.Store(&sent)
	}
}
