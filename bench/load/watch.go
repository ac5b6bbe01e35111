package load

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
)

// shortestWatchSeconds is an informer's, which picks up to twice as many.
const shortestWatchSeconds = 300

// OpenWatch asks as an informer does for the events of a collection after version,
// and returns them as protobuf.
func (c *Client) OpenWatch(ctx context.Context, path, version string) (io.ReadCloser, error) {
	query := fmt.Sprintf("?watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s", shortestWatchSeconds+rand.IntN(shortestWatchSeconds), version)
	resp, err := c.send(ctx, http.MethodGet, path+query, http.Header{"Accept": {runtime.ContentTypeProtobuf}}, nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}
