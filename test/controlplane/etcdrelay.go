package controlplane

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"
)

const (
	etcdWatchMethod = "/etcdserverpb.Watch/Watch"
	// heldReads bounds what a late stream holds. Past it, etcd has to wait.
	heldReads = 4096
)

// An EtcdRelay passes the apiservers' gRPC calls on to etcd.
type EtcdRelay struct {
	server     *httptest.Server
	watchDelay atomic.Int64
}

// DelayWatches makes events and progress notices arrive late. Other calls keep their speed.
func (r *EtcdRelay) DelayWatches(delay time.Duration) { r.watchDelay.Store(int64(delay)) }

func startEtcdRelay(etcdURL string) (*EtcdRelay, error) {
	target, err := url.Parse(etcdURL)
	if err != nil {
		return nil, err
	}
	var plainHTTP2 http.Protocols
	plainHTTP2.SetUnencryptedHTTP2(true)
	r := &EtcdRelay{}
	r.server = httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:   func(req *httputil.ProxyRequest) { req.SetURL(target) },
		Transport: &http.Transport{Protocols: &plainHTTP2},
		ErrorLog:  log.New(io.Discard, "", 0), // every cancelled call is one
		ModifyResponse: func(resp *http.Response) error {
			if resp.Request.URL.Path == etcdWatchMethod {
				resp.Body = r.delayed(resp.Body)
			}
			return nil
		},
	})
	r.server.Config.Protocols = &plainHTTP2
	r.server.Start()
	return r, nil
}

// delayed keeps reading while it holds earlier bytes, so that delays do not add up.
func (r *EtcdRelay) delayed(stream io.ReadCloser) io.ReadCloser {
	type read struct {
		data []byte
		err  error
		due  time.Time
	}
	held := make(chan read, heldReads)
	go func() {
		defer close(held)
		buffer := make([]byte, 32<<10)
		for err := error(nil); err == nil; {
			var n int
			n, err = stream.Read(buffer)
			held <- read{bytes.Clone(buffer[:n]), err, time.Now().Add(time.Duration(r.watchDelay.Load()))}
		}
	}()
	late, sink := io.Pipe()
	go func() {
		for next := range held {
			time.Sleep(time.Until(next.due))
			if _, err := sink.Write(next.data); err != nil || next.err != nil {
				stream.Close()
				sink.CloseWithError(next.err)
			}
		}
	}()
	return late
}
