// Command reverse-proxy is httputil.ReverseProxy with its defaults, as a peer for
// the benchmarks. It is a program of its own so that it has only its own heap.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8443", "address to serve on")
	upstream := flag.String("upstream", "", "host and port to forward to")
	pair := flag.String("key-pair", "", "file with the serving certificate and its key")
	ca := flag.String("ca", "", "file with the upstream's CA")
	flag.Parse()

	bundle, err := os.ReadFile(*ca)
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: *upstream})
	proxy.Transport = transport
	log.Fatal(http.ListenAndServeTLS(*listen, *pair, *pair, proxy))
}
