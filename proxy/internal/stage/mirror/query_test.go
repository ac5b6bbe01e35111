package mirror

import (
	"strings"
	"testing"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestWhatIsNotUnderstoodInFullIsForwarded(t *testing.T) {
	const metadata = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	for _, tt := range []struct {
		line, header string
		want         exchange.Reason
	}{
		{allPods + "?limit=5&timeout=5s&labelSelector=a&fieldSelector=spec.nodeName=n,status.phase!=Failed", "", ""},
		{allPods, "Accept: application/vnd.kubernetes.protobuf" + metadata + ",application/json", ""},
		{allPods + "?watch=1", "User-Agent: curl/8", ""},
		{"GET /apis/example.com/v1/widgets", "Accept: application/vnd.kubernetes.protobuf,application/json", ""},
		{"GET /apis/example.com/v1/widgets", "Accept: application/vnd.kubernetes.protobuf", byFormat},
		{allPods, "User-Agent: curl/8", byFormat},
		{allPods, "Accept: application/json;as=Table;v=v1;g=meta.k8s.io,application/json", byFormat},
		{allPods, "Accept: application/json;q=0.5,application/cbor", byFormat},
		{allPods + "?watch=1", "Accept: application/json" + metadata, byFormat},
		{allPods + "?watch=1", "Upgrade: websocket", byFormat},
		{allPods + "?fieldSelector=spec.schedulerName=s", "", bySelector},
		{"GET /api/v1/nodes?fieldSelector=status.phase=Running", "", bySelector},
		{allPods + "?labelSelector=" + strings.Repeat("!a,", 16) + "b", "", bySelector},
		{allPods + "?fieldSelector=metadata.namespace=a&limit=5", "", bySelector},
		{allPods + "?fieldSelector=metadata.namespace=a&limit=5&resourceVersion=0", "", ""},
		{"HEAD /api/v1/pods", "", byParameter},
		{allPods + "/", "", byParameter},
		{"GET /api/v1%2Fpods", "", byParameter},
		{"GET /api/v1/watch/pods", "", byParameter},
		{"GET /api/v1/namespaces/A/pods", "", byParameter},
		{allPods + "?pretty=true", "", byParameter},
		{allPods + "?labelSelector=a&labelSelector=b", "", byParameter},
		{allPods + "?labelSelector=a;limit=1", "", byParameter},
		{allPods + "?labelSelector=a=(", "", byParameter},
		{allPods + "?timeout=" + strings.Repeat("0", 4<<10) + "s", "", byParameter},
		{allPods + "?timeout=soon", "", byParameter},
		{allPods + "?resourceVersion=007", "", byParameter},
		{allPods + "?resourceVersion=-1", "", byParameter},
		{allPods + "?resourceVersionMatch=Exact", "", byParameter},
		{allPods + "?continue=x", "", byParameter},
		{allPods + "?watch=1&sendInitialEvents=true", "", byParameter},
		{allPods + "?watch=1&sendInitialEvents=false&resourceVersionMatch=NotOlderThan", "", byParameter},
		{allPods + "?watch=1&timeoutSeconds=-1", "", byParameter},
	} {
		req := stagetest.Request(stagetest.User("u"), tt.line)
		if name, value, given := strings.Cut(tt.header, ": "); given {
			req.Header.Set(name, value)
		}
		if q, got := queryOf(req); got != tt.want || (q == nil) != (tt.want != "") {
			t.Errorf("%s with %q: got %q, want %q", tt.line, tt.header, got, tt.want)
		}
	}
}
