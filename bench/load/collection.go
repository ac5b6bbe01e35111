package load

import (
	"context"
	"fmt"
	"net/url"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// pageSize is what informers ask for.
const pageSize = "500"

// A Collection is all objects of one kind that a field selector matches.
type Collection struct {
	Path          string
	FieldSelector string // all objects if empty
}

// LoadEveryWay loads a collection in each of the four ways that informers do:
// from the watch cache, in pages, from a known version, and as a stream.
func (c *Client) LoadEveryWay(ctx context.Context, of Collection) error {
	list := func(query string, streaming bool) error {
		if of.FieldSelector != "" {
			query += "&fieldSelector=" + url.QueryEscape(of.FieldSelector)
		}
		if _, err := c.List(ctx, List{Path: of.Path + "?" + query, Protobuf: true, Streaming: streaming}); err != nil {
			return fmt.Errorf("load %s?%s: %w", of.Path, query, err)
		}
		return nil
	}
	if err := list("limit="+pageSize+"&resourceVersion=0", false); err != nil {
		return err
	}
	version, err := c.listPages(ctx, of)
	if err != nil {
		return fmt.Errorf("load %s in pages: %w", of.Path, err)
	}
	if err := list("resourceVersion="+version, false); err != nil {
		return err
	}
	return list(StreamingQuery, true)
}

func (c *Client) listPages(ctx context.Context, of Collection) (version string, err error) {
	options := metav1.ListOptions{FieldSelector: of.FieldSelector}
	for {
		answer, err := c.api.CoreV1().RESTClient().Get().AbsPath(of.Path).
			VersionedParams(&options, scheme.ParameterCodec).Param("limit", pageSize).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		page, err := meta.ListAccessor(answer)
		if err != nil {
			return "", err
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}
