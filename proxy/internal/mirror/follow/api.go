package follow

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// smallTimeout is for an answer of one object at most, and loadTimeout for a whole collection.
	smallTimeout, loadTimeout = 3 * time.Second, 2 * time.Minute
	mostSmallBytes            = 4 << 20
)

// An Apiserver is reached as seawall's own user.
type Apiserver struct {
	Host      string
	Transport http.RoundTripper
	// Bulk, if not nil, takes the LISTs of a whole resource.
	Bulk http.RoundTripper
	// Unwell says that it fails its health checks, but may still answer.
	Unwell bool
}

func (a Apiserver) ready() bool { return a.Transport != nil && !a.Unwell }

// CollectionPath returns the path of a resource, in one namespace or in all.
func CollectionPath(resource schema.GroupVersionResource, namespace string) string {
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join(apiPath(resource.GroupVersion()), namespace, resource.Resource)
}

func apiPath(api schema.GroupVersion) string {
	if api.Group == "" {
		return "/api/" + api.Version
	}
	return "/apis/" + api.String()
}

// get returns only a 200, and any other answer as a StatusError.
func (a Apiserver) get(ctx context.Context, path string, query url.Values, accept string) (*http.Response, error) {
	target := url.URL{Scheme: "https", Host: a.Host, Path: path, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {accept}, "Accept-Encoding": {"identity"}, "User-Agent": {"seawall-mirror"}}
	response, err := a.Transport.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, mostSmallBytes)) // the code says enough without it
	failure := &apierrors.StatusError{ErrStatus: metav1.Status{Message: fmt.Sprintf("GET %s: %s", path, response.Status)}}
	_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &failure.ErrStatus)
	failure.ErrStatus.Code = int32(response.StatusCode)
	return nil, failure
}

func getJSON[T any](ctx context.Context, a Apiserver, path string, query url.Values, accept string) (answer T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, smallTimeout)
	defer cancel()
	response, err := a.get(ctx, path, query, accept)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, mostSmallBytes)).Decode(&answer)
	return answer, err
}

// An origin is what an apiserver's answers depend on, besides etcd.
type origin struct {
	release      string
	streamsLists bool
}

func (o origin) String() string {
	return fmt.Sprintf("%.40q with WatchList=%t", o.release, o.streamsLists)
}

// readOrigin fails too if seawall may not watch the resource.
func (c *Copy) readOrigin(ctx context.Context, a Apiserver) (origin, error) {
	info, err := getJSON[version.Info](ctx, a, "/version", nil, wire.JSON.MediaType())
	if err != nil {
		return origin{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, smallTimeout)
	defer cancel()
	response, err := a.get(ctx, CollectionPath(c.config.Resource, ""), url.Values{
		"watch": {"true"}, "sendInitialEvents": {"false"}, "resourceVersionMatch": {string(metav1.ResourceVersionMatchNotOlderThan)},
		"resourceVersion": {"0"}, "fieldSelector": {byName(absentName)},
	}, c.Kind.Encoding.MediaType())
	if apierrors.IsInvalid(err) {
		return origin{release: info.GitVersion}, nil
	} else if err != nil {
		return origin{}, err
	}
	response.Body.Close()
	return origin{release: info.GitVersion, streamsLists: true}, nil
}

func byName(name string) string { return fields.OneTermEqualSelector(store.NameField, name).String() }

func (a Apiserver) discover(ctx context.Context, resource schema.GroupVersionResource, encoding wire.Encoding) (*wire.Kind, error) {
	served, err := getJSON[metav1.APIResourceList](ctx, a, apiPath(resource.GroupVersion()), nil, wire.JSON.MediaType())
	if err != nil {
		return nil, err
	}
	for _, r := range served.APIResources {
		if r.Name == resource.Resource && slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch") {
			return &wire.Kind{Encoding: encoding, APIVersion: resource.GroupVersion().String(), Name: r.Kind, Namespaced: r.Namespaced}, nil
		}
	}
	return nil, ErrNotServed
}

// A listing says what a LIST asks for. Its zero value is the latest state of everything.
type listing struct {
	namespace, name string
	revision        int64
}

// list returns the answer's warnings too.
func (c *Copy) list(ctx context.Context, a Apiserver, what listing, each func(*wire.Object) error) (wire.List, []string, error) {
	query, timeout := url.Values{}, loadTimeout
	if what.name != "" {
		query.Set("fieldSelector", byName(what.name))
		timeout = smallTimeout
	} else if a.Bulk != nil {
		a.Transport = a.Bulk
	}
	if what.revision != 0 {
		query.Set("resourceVersion", strconv.FormatInt(what.revision, 10))
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := a.get(ctx, CollectionPath(c.config.Resource, what.namespace), query, c.Kind.Encoding.MediaType())
	if err != nil {
		return wire.List{}, nil, err
	}
	defer response.Body.Close()
	list, err := c.Kind.ReadList(response.Body, each)
	if err == nil && what.revision != 0 && list.Revision != what.revision {
		err = fmt.Errorf("a list at revision %d came at %d", what.revision, list.Revision)
	}
	return list, response.Header["Warning"], err
}
