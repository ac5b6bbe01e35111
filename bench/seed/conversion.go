package seed

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"

	"seawall.dev/seawall/bench/load"
)

const (
	providerGroup = "provider.example.com"

	definitionManifest = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: part%[1]ds.%[2]s}
spec:
  group: %[2]s
  scope: Cluster
  names: {plural: part%[1]ds, kind: Part%[1]d}
  conversion: %[3]s
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
`
	webhookConversion = `{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "%s", caBundle: "%s"}}}`
)

// BrokenProvider defines kinds that share a conversion webhook, which accepts
// connections and never answers. It returns the collections that need the webhook.
func (c *Cluster) BrokenProvider(ctx context.Context, kinds int) (collections []string, _ error) {
	webhook, err := c.startBackend(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the caller leave
		<-r.Context().Done()
	}))
	if err != nil {
		return nil, err
	}
	conversion := fmt.Sprintf(webhookConversion, webhook.server.URL, base64.StdEncoding.EncodeToString(c.cp.ServingCA.CertPEM))
	collections = make([]string, kinds)
	if err := load.ForEach(ctx, kinds, func(ctx context.Context, i int) error {
		collections[i] = fmt.Sprintf("/apis/%s/v2/part%ds", providerGroup, i)
		return c.breakKind(ctx, i, conversion)
	}); err != nil {
		return nil, fmt.Errorf("seed a broken provider: %w", err)
	}
	return collections, nil
}

// breakKind stores an object before the webhook is set, so that no watch cache
// can start out empty and answer without it.
func (c *Cluster) breakKind(ctx context.Context, i int, conversion string) error {
	if err := c.cp.Apply(ctx, fmt.Appendf(nil, definitionManifest, i, providerGroup, "{strategy: None}")); err != nil {
		return err
	}
	stored := fmt.Sprintf("/apis/%s/v1/part%ds", providerGroup, i)
	if err := c.awaitPath(ctx, stored); err != nil {
		return err
	}
	object := fmt.Appendf(nil, `{"apiVersion":"%s/v1","kind":"Part%d","metadata":{"name":"first"}}`, providerGroup, i)
	if err := c.cp.Client.Discovery().RESTClient().Post().AbsPath(stored).Body(object).Do(ctx).Error(); err != nil {
		return err
	}
	return c.cp.Apply(ctx, fmt.Appendf(nil, definitionManifest, i, providerGroup, conversion))
}
