package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

// startAggregatedAPI returns the path of an API that answers each POST with the
// digest of its body.
func startAggregatedAPI(t *testing.T, cp *controlplane.ControlPlane) string {
	t.Helper()
	const group = "builds.example.com"
	routes := http.NewServeMux()
	routes.HandleFunc("GET /apis/"+group+"/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "%s/v1", "resources": []}`, group)
	})
	routes.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		digest := sha256.New()
		_, _ = io.Copy(digest, r.Body) // a failure shows in the digest
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(digest.Sum(nil))
	})
	pair, err := cp.ServingCA.IssueServing("builds")
	check(t, err)
	server := httptest.NewUnstartedServer(routes)
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{pair.TLS()}}
	server.StartTLS()
	t.Cleanup(server.Close)
	check(t, cp.Apply(t.Context(), fmt.Appendf(nil, `
apiVersion: v1
kind: Service
metadata: {name: builds, namespace: %[1]s}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.%[2]s}
spec: {group: %[2]s, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {name: builds, namespace: %[1]s, port: %[3]d}}
`, newNamespace(t, cp), group, server.Listener.Addr().(*net.TCPAddr).Port)))
	t.Cleanup(func() {
		check(t, cp.Client.CoreV1().RESTClient().Delete().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1."+group).Do(context.Background()).Error())
	})
	return "/apis/" + group + "/v1"
}

func TestALargeUploadReachesAnAggregatedAPI(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789abcde\n"), 5<<16)
	digest := sha256.Sum256(content)
	upload := post(startAggregatedAPI(t, shared)+"/namespaces/a/buildconfigs/b/instantiatebinary", "application/octet-stream", content)
	chunked := upload
	chunked.chunked = true
	for _, at := range []controlplane.Endpoint{shared.Direct(), sharedSeawall.Endpoint} {
		connect(t, at, shared.Admin).waitFor(t, http.StatusCreated, upload)
	}
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) {
			admin, outsider := connectOver(t, p, sharedSeawall.Endpoint, shared.Admin), connectOver(t, p, sharedSeawall.Endpoint, sam)
			for _, r := range []request{upload, chunked, upload.with("Expect", "100-continue")} {
				if got := admin.expect(t, http.StatusCreated, r); !bytes.Equal(got.body, digest[:]) {
					t.Errorf("chunked %v, with %v: the server received something else", r.chunked, r.header)
				}
			}
			for range 10 { // the refusal races with the rest of the body
				outsider.expect(t, http.StatusForbidden, upload)
				outsider.expect(t, http.StatusForbidden, chunked)
			}
		})
	}
}
