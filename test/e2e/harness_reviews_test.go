package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/test/controlplane"
)

const (
	tokenReviewsPath  = "/apis/authentication.k8s.io/v1/tokenreviews"
	accessReviewsPath = "/apis/authorization.k8s.io/v1/subjectaccessreviews"

	// longTTL outlasts a test, so that only an eviction ends an answer.
	longTTL = "--review-cache-ttl=5m"
)

func encode(mediaType string, review runtime.Object) []byte {
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	return []byte(runtime.EncodeOrDie(format.Serializer, review))
}

func tokenReview(mediaType, token string, audiences ...string) request {
	return post(tokenReviewsPath, mediaType, encode(mediaType, &authenticationv1.TokenReview{
		TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenReview"},
		Spec:     authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences},
	}))
}

func accessReview(mediaType string, spec authorizationv1.SubjectAccessReviewSpec) request {
	return post(accessReviewsPath, mediaType, encode(mediaType, &authorizationv1.SubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: authorizationv1.SchemeGroupVersion.String(), Kind: "SubjectAccessReview"},
		Spec:     spec,
	}))
}

func canUser(user string, access authorizationv1.ResourceAttributes) request {
	return accessReview(runtime.ContentTypeJSON, authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &access})
}

var getPods = authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"}

// newQuestion returns a review that nobody has asked yet.
func newQuestion() request { return canUser(unique("subject"), getPods) }

func allowed(t *testing.T, r response) bool {
	t.Helper()
	return decode[*authorizationv1.SubjectAccessReview](t, r).Status.Allowed
}

func authenticated(t *testing.T, r response) bool {
	t.Helper()
	return decode[*authenticationv1.TokenReview](t, r).Status.Authenticated
}

func (r response) cached() bool { return r.header.Get("Cache-Status") == "seawall; hit" }

func (r response) isHit() error {
	if !r.cached() {
		return fmt.Errorf("the apiserver answered %s, want a hit", r)
	}
	return r.is(http.StatusCreated)
}

func (r response) isForwarded(code int) error {
	if r.cached() {
		return fmt.Errorf("the cache answered %s, want the apiserver's %d", r, code)
	}
	return r.is(code)
}

// missThenHit checks that c's first such review is forwarded and its second is not.
func (c *client) missThenHit(t *testing.T, r request) error {
	t.Helper()
	return cmp.Or(c.do(t, r).isForwarded(http.StatusCreated), c.do(t, r).isHit())
}

// warm repeats r until it is a hit.
func (c *client) warm(t *testing.T, r request) (hit response) {
	t.Helper()
	eventually(t, func() error {
		hit = c.do(t, r)
		return hit.isHit()
	})
	return hit
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ|time\.Date\([^)]*\)|\(0x[0-9a-f]+\)`)

// sameReview compares all but managedFields, which a hit leaves out, and the
// time that a 422 quotes from them.
func sameReview(t *testing.T, proxied, direct response) error {
	t.Helper()
	if got, want := proxied.header.Get("Content-Type"), direct.header.Get("Content-Type"); got != want {
		return fmt.Errorf("through seawall the Content-Type is %q, but directly %q", got, want)
	}
	if direct.code == http.StatusUnprocessableEntity {
		proxied.body, direct.body = timestamp.ReplaceAll(proxied.body, nil), timestamp.ReplaceAll(direct.body, nil)
	}
	got, want := decode[runtime.Object](t, proxied), decode[runtime.Object](t, direct)
	for _, object := range []runtime.Object{got, want} {
		if review, ok := object.(metav1.Object); ok {
			review.SetManagedFields(nil)
		}
	}
	if proxied.code != direct.code || !reflect.DeepEqual(got, want) {
		return fmt.Errorf("through seawall\n%d %+v, but directly\n%d %+v", proxied.code, got, direct.code, want)
	}
	return nil
}

// undisturbed judges an experiment by a run during which the cache was not
// flushed. Seawall flushes it at times of its own after its start and after each
// RBAC change, which would fake a miss or hide a wrong hit. The experiment may
// run again, so it must ask new questions each time.
func undisturbed(t *testing.T, s *controlplane.Seawall, experiment func() error) {
	t.Helper()
	witness := connect(t, s.Endpoint, newUser(t, shared, unique("witness"), "system:masters"))
	// Answers about tokens, the cluster and namespaces are flushed separately.
	canaries := []request{
		tokenReview(runtime.ContentTypeJSON, sam.Token), newQuestion(), accessReview(runtime.ContentTypeJSON, fullSpec(unique("subject"))),
	}
	var result error
	eventually(t, func() error {
		for _, canary := range canaries {
			witness.warm(t, canary)
		}
		result = experiment()
		for _, canary := range canaries {
			if !witness.do(t, canary).cached() {
				return errors.Join(errors.New("the cache was flushed during the experiment"), result)
			}
		}
		return nil
	})
	check(t, result)
}
