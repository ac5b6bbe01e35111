package controlplane

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"
)

const etcdWatchMethod = "/etcdserverpb.Watch/Watch"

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
				resp.Body = delayed(resp.Body, func() time.Duration { return time.Duration(r.watchDelay.Load()) })
			}
			return nil
		},
	})
	r.server.Config.Protocols = &plainHTTP2
	r.server.Start()
	return r, nil
}
