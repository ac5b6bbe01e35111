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
	target := fmt.Sprintf("%s%s?watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s",
		c.url, path, shortestWatchSeconds+rand.IntN(shortestWatchSeconds), version)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", runtime.ContentTypeProtobuf)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, newRefusal(resp)
	}
	return resp.Body, nil
}
