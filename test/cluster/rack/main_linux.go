// Command rack runs hollow kubelets and proxies in a network namespace of its own. They
// listen on every address and ask nobody for credentials, so the machine's network must
// not have them. Their only way out is the balancer's socket.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"seawall.dev/seawall/test/netns"
)

const (
	firstKubeletPort = 10250
	// startGap keeps fifty starts from taking the processors at once.
	startGap = 200 * time.Millisecond
)

var (
	kubemark  = flag.String("kubemark", "", "the program")
	dir       = flag.String("dir", "", "directory with bootstrap.conf and kube-proxy.conf, which also gets each node's files")
	server    = flag.String("server", "", "address that those two name")
	socket    = flag.String("socket", "", "Unix socket to which that address leads")
	nodeCount = flag.Int("nodes", 1, "how many")
)

func main() {
	flag.Parse()
	log.Fatal(run())
}

// run returns as soon as anything has ended.
func run() error {
	if _, err := netns.Raise(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *server)
	if err != nil {
		return err
	}
	ended := make(chan error, 2**nodeCount+1)
	go func() { ended <- relay(listener) }()
	for i := range *nodeCount {
		name := fmt.Sprintf("node-%04d", i)
		home := filepath.Join(*dir, name)
		if err := os.MkdirAll(home, 0o700); err != nil {
			return err
		}
		go func() {
			ended <- morph(home, "kubelet", "--bootstrap-kubeconfig="+filepath.Join(*dir, "bootstrap.conf"), "--kubeconfig="+filepath.Join(home, "kubelet.conf"),
				"--cert-dir="+home, fmt.Sprint("--kubelet-port=", firstKubeletPort+i), "--kubelet-read-only-port=0", "--use-host-image-service=false")
		}()
		go func() { ended <- morph(home, "proxy", "--kubeconfig="+filepath.Join(*dir, "kube-proxy.conf")) }()
		time.Sleep(startGap)
	}
	return <-ended
}

func morph(home, into string, args ...string) error {
	output, err := os.Create(filepath.Join(home, into+".log"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(*kubemark, append(args, "--morph="+into, "--name="+filepath.Base(home))...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"TMPDIR=" + home, "GOMAXPROCS=1"}, output, output
	return errors.Join(fmt.Errorf("a hollow %s has ended; see %s", into, output.Name()), cmd.Run())
}

func relay(listener net.Listener) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer client.Close()
			balancer, err := net.Dial("unix", *socket)
			if err != nil {
				log.Print(err)
				return
			}
			go func() {
				defer balancer.Close()
				_, _ = io.Copy(balancer, client) // either end may hang up
			}()
			_, _ = io.Copy(client, balancer)
		}()
	}
}
