package main

import (
	"context"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
)

var (
	nodes = schema.GroupVersionResource{Version: "v1", Resource: "nodes"}
	pods  = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
)

// fromCache spares etcd, and counts can stand to be a little stale.
const fromCache = "0"

// sweep prints each node's name and its number of pods.
func sweep(ctx context.Context, cluster metadata.Interface, pace *pacer, out io.Writer) error {
	all, err := cluster.Resource(nodes).List(ctx, metav1.ListOptions{ResourceVersion: fromCache})
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	for _, node := range all.Items {
		if err := pace.wait(ctx); err != nil {
			return err
		}
		onNode := fields.OneTermEqualSelector("spec.nodeName", node.Name).String()
		found, err := cluster.Resource(pods).List(ctx, metav1.ListOptions{ResourceVersion: fromCache, FieldSelector: onNode})
		if err != nil {
			return fmt.Errorf("list the pods of %s: %w", node.Name, err)
		}
		fmt.Fprintf(out, "%s\t%d\n", node.Name, len(found.Items))
	}
	return nil
}
