package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

// expectSameAnswer compares codes, headers and bytes. It repeats r, because any
// write to the cluster moves a list's resourceVersion.
func expectSameAnswer(t *testing.T, direct, proxied *client, code int, r request) response {
	t.Helper()
	var got response
	eventually(t, func() error {
		want := direct.do(t, r)
		if err := want.is(code); err != nil {
			return fmt.Errorf("directly: %w", err)
		}
		got = proxied.do(t, r)
		if got.code != want.code || !bytes.Equal(got.body, want.body) {
			return fmt.Errorf("through seawall\n%s, but directly\n%s", got, want)
		}
		if got, want := stableHeaders(got), stableHeaders(want); !reflect.DeepEqual(got, want) {
			return fmt.Errorf("through seawall the headers are\n%v, but directly\n%v", got, want)
		}
		return nil
	})
	return got
}

func stableHeaders(r response) http.Header {
	header := r.header.Clone()
	header.Del("Date")
	header.Del("Audit-Id")
	header.Del("Content-Length") // framing is each hop's own choice
	return header
}

func connectBothWays(t *testing.T, p protocol, id controlplane.Identity) (direct, proxied *client) {
	return connectOver(t, p, shared.Direct(), id), connectOver(t, p, sharedSeawall.Endpoint, id)
}

func TestAnswersAreTheSameByteForByte(t *testing.T) {
	namespace := newNamespace(t, shared)
	for _, name := range []string{"a", "b", "c"} {
		createConfigMap(t, shared, namespace, name, "content of "+name)
	}
	list := configMapsPath(namespace)
	for _, tt := range []struct {
		name    string
		request request
		code    int
	}{
		{"JSON object", get(list + "/a"), http.StatusOK},
		{"JSON list", get(list), http.StatusOK},
		{"protobuf object", get(list+"/a").with("Accept", runtime.ContentTypeProtobuf), http.StatusOK},
		{"protobuf list", get(list).with("Accept", runtime.ContentTypeProtobuf), http.StatusOK},
		{"YAML", get(list).with("Accept", runtime.ContentTypeYAML), http.StatusOK},
		{"metadata only", get(list).with("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"), http.StatusOK},
		{"indented for curl", get(list+"/a").with("User-Agent", "curl/8.5.0"), http.StatusOK},
		{"unknown media type", get(list).with("Accept", "text/csv"), http.StatusNotAcceptable},
		{"discovery", get("/apis"), http.StatusOK},
		{"version", get("/version"), http.StatusOK},
		{"the apiserver's own probe", get("/livez?verbose"), http.StatusOK},
		{"HEAD", request{method: http.MethodHead, path: "/livez"}, http.StatusOK},
		{"OPTIONS", request{method: http.MethodOptions, path: list}, http.StatusMethodNotAllowed},
		{"missing object", get(list + "/missing"), http.StatusNotFound},
		{"conflict", postConfigMap(namespace, "a"), http.StatusConflict},
		{"malformed body", post(list, runtime.ContentTypeJSON, []byte("{")), http.StatusBadRequest},
		{"warning", get("/api/v1/namespaces/" + namespace + "/endpoints"), http.StatusOK},
		{"escaped slash", get("/api/v1/namespaces/" + namespace + "%2Fconfigmaps"), http.StatusOK},
		{"trailing slash", get(list + "/"), http.StatusOK},
		{"double slash", get("/api/v1//namespaces/" + namespace + "/configmaps"), http.StatusNotFound},
		{"dot segments", get("/api/v1/nodes/../namespaces/" + namespace + "/configmaps"), http.StatusNotFound},
		{"watch=0", get(list + "?watch=0"), http.StatusOK},
		{"watch=FALSE", get(list + "?watch=FALSE"), http.StatusOK},
		{"repeated watch", get(list + "?watch=false&watch=true"), http.StatusOK},
		{"repeated limit", get(list + "?limit=1&limit=2"), http.StatusOK},
		{"negative limit", get(list + "?limit=-1"), http.StatusOK},
		{"semicolon", get(list + "?limit=1;x=2"), http.StatusOK},
		{"bad escape", get(list + "?limit=2&x=%zz"), http.StatusOK},
		{"selector", get(list + "?fieldSelector=metadata.name%3Db&labelSelector=!x"), http.StatusOK},
		{"bad selector", get(list + "?labelSelector=a+in+("), http.StatusBadRequest},
	} {
		for name, p := range protocols {
			t.Run(tt.name+" over "+name, func(t *testing.T) {
				direct, proxied := connectBothWays(t, p, shared.Admin)
				expectSameAnswer(t, direct, proxied, tt.code, tt.request)
			})
		}
	}
}

func TestAuditIDPassesThrough(t *testing.T) {
	got := connect(t, sharedSeawall.Endpoint, sam).expect(t, http.StatusOK, get("/version").with("Audit-Id", "chosen"))
	if id := got.header.Get("Audit-Id"); id != "chosen" {
		t.Errorf("Audit-Id = %q, want the client's", id)
	}
}

func TestClientMayDialAName(t *testing.T) {
	byName := sharedSeawall.Endpoint
	byName.URL = strings.Replace(byName.URL, "127.0.0.1", "localhost", 1)
	overHTTP2.expectSameUser(t, shared.Direct(), byName, shared.Admin, nil, "admin")
}

func TestGzipPassesThrough(t *testing.T) {
	namespace := newNamespace(t, shared)
	createConfigMap(t, shared, namespace, "large", strings.Repeat("compressible ", 20_000)) // gzip starts at 128 KiB
	large := get(configMapsPath(namespace) + "/large")
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) {
			direct, proxied := connectBothWays(t, p, shared.Admin)
			plain := expectSameAnswer(t, direct, proxied, http.StatusOK, large)
			compressed := expectSameAnswer(t, direct, proxied, http.StatusOK, large.with("Accept-Encoding", "gzip"))
			reader, err := gzip.NewReader(bytes.NewReader(compressed.body))
			check(t, err)
			inflated, err := io.ReadAll(reader)
			check(t, err)
			if !bytes.Equal(inflated, plain.body) {
				t.Errorf("the gzip answer inflates to %d bytes that differ from the plain %d", len(inflated), len(plain.body))
			}
		})
	}
}

func TestPaging(t *testing.T) {
	namespace := newNamespace(t, shared)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		createConfigMap(t, shared, namespace, name, "")
	}
	direct, proxied := connectBothWays(t, http2, shared.Admin)
	var pages []string
	for next := ""; len(pages) < 5; {
		path := configMapsPath(namespace) + "?limit=2&continue=" + url.QueryEscape(next)
		list := decode[*corev1.ConfigMapList](t, expectSameAnswer(t, direct, proxied, http.StatusOK, get(path)))
		page := ""
		for _, item := range list.Items {
			page += item.Name
		}
		pages = append(pages, page)
		if next = list.Continue; next == "" {
			break
		}
	}
	if want := []string{"ab", "cd", "e"}; !slices.Equal(pages, want) {
		t.Errorf("pages = %q, want %q", pages, want)
	}
}

func TestBodyLimitIsTheAPIServers(t *testing.T) {
	const limit = 3 << 20
	namespace := newNamespace(t, shared)
	for name, p := range protocols {
		for _, chunked := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s chunked=%t", name, chunked), func(t *testing.T) {
				direct, proxied := connectBothWays(t, p, shared.Admin)
				for size, code := range map[int]int{limit: http.StatusCreated, limit + 1: http.StatusRequestEntityTooLarge} {
					for _, c := range []*client{direct, proxied} {
						r := postConfigMap(namespace, unique("padded"))
						r.body, r.chunked = append(r.body, bytes.Repeat([]byte(" "), size-len(r.body))...), chunked
						c.expect(t, code, r)
					}
				}
			})
		}
	}
}
