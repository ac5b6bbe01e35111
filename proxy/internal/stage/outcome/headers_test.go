package outcome

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const allowOrigin = "Access-Control-Allow-Origin"

// An apiserver allows one origin.
type apiserver struct {
	origin string
	asked  int
}

func (a *apiserver) RoundTrip(r *http.Request) (*http.Response, error) {
	a.asked++
	response := &http.Response{Header: http.Header{}, Body: http.NoBody}
	if r.Header.Get("Origin") == a.origin {
		response.Header.Set(allowOrigin, a.origin)
	}
	return response, nil
}

func TestStrangersOriginsCostLittleAndDisplaceNoAllowedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const console, seconds = "https://console.example", 90
		upstream := &apiserver{origin: console}
		refuse := NewHeaders(&rest.Config{Host: "https://apiserver", Transport: upstream}, func() string { return "" }).
			wrap(status.TooManyRequests("block", "blocked").Write)
		allows := func(origin string) bool {
			req := stagetest.Request(exchange.Nobody, "GET /api")
			req.Header.Set("Origin", origin)
			return stagetest.Serve(refuse, req).Header().Get(allowOrigin) == origin
		}
		for i := range seconds * 50 {
			if i > 0 && allows(fmt.Sprint("https://", i)) || i%50 == 0 && !allows(console) {
				t.Fatalf("wrong headers in round %d", i)
			}
			time.Sleep(time.Second / 50)
		}
		if upstream.asked > (seconds+1)*asksPerSecond {
			t.Errorf("the apiserver was asked %d times", upstream.asked)
		}
		upstream.origin = ""
		if time.Sleep(2 * askAgainAfter); allows(console) {
			t.Error("an origin that is no longer allowed still is")
		}
	})
}
