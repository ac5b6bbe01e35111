package outcome

import (
	"context"
	"maps"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/flight"
)

const (
	transportSecurity, auditID = "Strict-Transport-Security", "Audit-Id"

	// Anyone can name an origin, so few are asked about, and a refusal does not wait long for that.
	mostOrigins, mostOriginBytes, asksPerSecond = 1024, 512, 20
	askTimeout, askAgainAfter, originLifetime   = time.Second, time.Minute, 24 * time.Hour
)

// An allowed origin is the only kind that is remembered, so that strangers' displace none.
type allowed struct {
	cors  http.Header
	asked time.Time
}

// Headers gives seawall's own answers those that the apiserver puts on all of its:
// Strict-Transport-Security, the client's Audit-Id, and those of CORS.
//
// Which origins are allowed is known only to the apiserver, so no request with an Origin is
// answered from memory. A refusal cannot be left to the apiserver, so seawall asks it about the origin.
type Headers struct {
	apiserver         *rest.Config
	transportSecurity func() string
	origins           *cache.Cache[string, allowed]
	flights           flight.Group[string, struct{}]
	asks              *rate.Limiter
}

// NewHeaders takes the configuration for seawall's own requests, and the apiserver's value of
// Strict-Transport-Security, which may be empty.
func NewHeaders(apiserver *rest.Config, transportSecurity func() string) *Headers {
	return &Headers{
		apiserver: apiserver, transportSecurity: transportSecurity,
		origins: cache.New[string, allowed](mostOrigins), asks: rate.NewLimiter(asksPerSecond, asksPerSecond),
	}
}

func (h *Headers) wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.HasOrigin() || req.Header[auditID] != nil || h.transportSecurity() != "" {
			w = &answer{ResponseWriter: w, headers: h, req: req}
		}
		next(w, req)
	}
}

type answer struct {
	http.ResponseWriter
	headers *Headers
	req     *exchange.Request
}

func (a *answer) WriteHeader(code int) {
	if req := a.req; req.Refusal != "" || req.Cached || req.Mirror == exchange.Mirrored {
		header := a.Header()
		for name, value := range map[string]string{transportSecurity: a.headers.transportSecurity(), auditID: exchange.Clip(req.Header.Get(auditID))} {
			if value != "" {
				header.Set(name, value)
			}
		}
		maps.Copy(header, a.headers.corsFor(req).Clone())
	}
	a.ResponseWriter.WriteHeader(code)
}

// Unwrap gives later stages the client's other controls.
func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// corsFor returns no headers unless the apiserver is known to allow the origin.
func (h *Headers) corsFor(req *exchange.Request) http.Header {
	origin := req.Header.Get("Origin")
	if origin == "" || len(origin) > mostOriginBytes {
		return nil
	}
	known, _ := h.origins.Get(origin)
	if time.Since(known.asked) > askAgainAfter {
		h.flights.Do(req.Context(), origin, func() struct{} { h.ask(strings.Clone(origin)); return struct{}{} })
		known, _ = h.origins.Get(origin)
	}
	return known.cors
}

// ask leaves what is known as it is, unless the apiserver answers.
func (h *Headers) ask(origin string) {
	if !h.asks.Allow() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, h.apiserver.Host+"/version", nil) // the URL is seawall's own
	request.Header = http.Header{"Origin": {origin}, "User-Agent": {h.apiserver.UserAgent}}
	response, err := h.apiserver.Transport.RoundTrip(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	cors := http.Header{}
	for name, values := range response.Header {
		if strings.HasPrefix(name, "Access-Control-") {
			cors[name] = values
		}
	}
	if len(cors) > 0 {
		h.origins.Set(origin, allowed{cors, time.Now()}, originLifetime)
	} else {
		h.origins.Delete(origin)
	}
}
