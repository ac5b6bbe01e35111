// Package kubelet stands in for the streaming endpoints of a kubelet, so that
// logs, exec and port-forward work against a real apiserver with no containers.
//
// It uses the kubelet's own protocol code, listens on loopback, and checks no
// credentials. Every pod behaves alike:
//
//   - its log holds the lines given to [Kubelet.Log];
//   - a command copies stdin to stdout, prints itself to stderr, and succeeds,
//     except that "exit N" ends with status N;
//   - every port echoes what it is sent.
package kubelet

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/utils/exec"
)

const (
	idleTimeout   = 5 * time.Minute
	streamTimeout = remotecommand.DefaultStreamCreationTimeout
)

// A Kubelet is one running stand-in.
type Kubelet struct {
	server *httptest.Server

	mu    sync.Mutex
	lines []string
	grown chan struct{} // closed and replaced when lines grows
}

// Start returns a kubelet that serves until Stop.
func Start() *Kubelet {
	k := &Kubelet{grown: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", k.serveLogs)
	mux.HandleFunc("/exec/{namespace}/{pod}/{container}", serveExec)
	mux.HandleFunc("/portForward/{namespace}/{pod}", servePortForward)
	k.server = httptest.NewTLSServer(mux)
	return k
}

// Port is where it listens on 127.0.0.1.
func (k *Kubelet) Port() int32 { return int32(k.server.Listener.Addr().(*net.TCPAddr).Port) }

// Stop also cuts off those who follow the log.
func (k *Kubelet) Stop() {
	k.server.CloseClientConnections()
	k.server.Close()
}

// Log adds a line to every pod's log.
func (k *Kubelet) Log(line string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lines = append(k.lines, line)
	close(k.grown)
	k.grown = make(chan struct{})
}

func (k *Kubelet) linesFrom(first int) (lines []string, grown <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.lines[first:], k.grown
}

func (k *Kubelet) serveLogs(w http.ResponseWriter, r *http.Request) {
	for sent := 0; ; {
		lines, grown := k.linesFrom(sent)
		for _, line := range lines {
			fmt.Fprintln(w, line)
		}
		sent += len(lines)
		if r.URL.Query().Get("follow") != "true" || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-grown:
		case <-r.Context().Done():
			return
		}
	}
}

func serveExec(w http.ResponseWriter, r *http.Request) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	remotecommand.ServeExec(w, r, container{}, r.PathValue("pod"), "", r.PathValue("container"), r.URL.Query()["command"],
		options, idleTimeout, streamTimeout, remotecommand.SupportedStreamingProtocols)
}

func servePortForward(w http.ResponseWriter, r *http.Request) {
	options, err := portforward.NewV4Options(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	portforward.ServePortForward(w, r, container{}, r.PathValue("pod"), "",
		options, idleTimeout, streamTimeout, portforward.SupportedProtocols)
}

type container struct{}

func (container) ExecInContainer(_ context.Context, _, _, _ string, command []string,
	stdin io.Reader, stdout, stderr io.WriteCloser, _ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	if stdin != nil && stdout != nil {
		if _, err := io.Copy(stdout, stdin); err != nil {
			return err
		}
	}
	line := strings.Join(command, " ")
	if stderr != nil {
		fmt.Fprintln(stderr, line)
	}
	status, exits := strings.CutPrefix(line, "exit ")
	if !exits {
		return nil
	}
	code, err := strconv.Atoi(status)
	if err != nil {
		return err
	}
	return exec.CodeExitError{Err: fmt.Errorf("exit status %d", code), Code: code}
}

func (container) PortForward(_ context.Context, _, _ string, _ int32, stream io.ReadWriteCloser) error {
	defer stream.Close()
	_, err := io.Copy(stream, stream)
	return err
}
