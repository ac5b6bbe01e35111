// Command go2022 writes an object, and then follows all pods, with the library's defaults.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

func main() {
	readOnly := flag.Bool("read-only", false, "only follow the pods")
	flag.Parse()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	ctx, client := context.Background(), dynamic.NewForConfigOrDie(config)
	if !*readOnly {
		if err := write(ctx, client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace("apps")); err != nil {
			log.Fatal(err)
		}
	}
	pods := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"})
	_, informer := cache.NewInformer(&cache.ListWatch{
		ListFunc:  func(options metav1.ListOptions) (runtime.Object, error) { return pods.List(ctx, options) },
		WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) { return pods.Watch(ctx, options) },
	}, new(unstructured.Unstructured), 0, cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { fmt.Println(pod.(metav1.Object).GetName()) },
	})
	informer.Run(ctx.Done())
}

func write(ctx context.Context, configMaps dynamic.ResourceInterface) error {
	object := new(unstructured.Unstructured)
	object.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"})
	object.SetGenerateName("go-")
	object, err := configMaps.Create(ctx, object, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	object.SetLabels(map[string]string{"key": "value"})
	if _, err := configMaps.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return configMaps.Delete(ctx, object.GetName(), metav1.DeleteOptions{})
}
