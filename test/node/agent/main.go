// Command agent is the one program of the test node's own image. With -get it repeats a request as
// any pod would, with client-go's in-cluster configuration and retries, and prints how each ends.
// Without, it only waits, as a pod's sandbox must.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// lifetime bounds the load of one that a broken test has left behind.
const lifetime = time.Hour

func main() {
	path, every := flag.String("get", "", "path to ask for"), flag.Duration("every", time.Second, "pause between requests")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	time.AfterFunc(lifetime, stop)
	if *path == "" {
		<-ctx.Done()
		return
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	config.QPS, config.Timeout = -1, time.Minute
	client := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		began := time.Now()
		if err := client.Get().AbsPath(*path).Do(ctx).Error(); err != nil {
			fmt.Println("failed:", err)
		} else {
			fmt.Println("served by", config.Host, "in ms:", time.Since(began).Milliseconds())
		}
	}, *every)
}
