package review

import (
	"net/url"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
)

// maxQuestionSize is far above any real review. Larger ones pass uncached.
const maxQuestionSize = 64 << 10

type kind int

const (
	tokenReview kind = iota
	accessReview

	kinds = iota
)

func kindOf(req *exchange.Request) kind {
	if req.Info.Resource == tokenReview.resource() {
		return tokenReview
	}
	return accessReview
}

func (k kind) group() string {
	return [kinds]string{authenticationv1.GroupName, authorizationv1.GroupName}[k]
}

func (k kind) resource() string { return [kinds]string{"tokenreviews", "subjectaccessreviews"}[k] }

func (k kind) path() string { return "/apis/" + k.group() + "/v1/" + k.resource() }

// A question is a review that seawall understands in full. It lives only as
// long as its request.
type question struct {
	kind kind
	// key stands for the spec, and request for the bytes that asked it, if a repeat was looked for.
	key, request credential.Digest
	token        *authenticationv1.TokenReview
	access       *authorizationv1.SubjectAccessReview
	output       runtime.SerializerInfo
}

// bypassBeforeDecoding returns a reason for a request whose answer might depend on more than its body.
func bypassBeforeDecoding(req *exchange.Request) bypassReason {
	switch {
	case req.Caller.By == exchange.Anonymous:
		return anonymous
	case req.Impersonates():
		return impersonated
	case req.Upgrades() || req.HasOrigin() || req.URL.Path != kindOf(req).path():
		return otherOptions
	case len(req.Payload) > maxQuestionSize:
		return oversized
	case req.Header.Get("Content-Encoding") != "" || strings.Contains(req.Header.Get("Accept"), ";"):
		return otherEncoding
	}
	return understood
}

// decodeQuestion returns a reason instead for anything whose answer might depend on
// more than the spec.
func decodeQuestion(req *exchange.Request) (*question, bypassReason) {
	q := &question{kind: kindOf(req)}
	if why := bypassBeforeDecoding(req); why != understood {
		return nil, why
	}
	if !familiarQuery(req.URL.RawQuery) {
		return nil, otherOptions
	}
	var err error
	if _, q.output, err = negotiation.NegotiateOutputMediaType(req.Request, codecs, negotiation.DefaultEndpointRestrictions); err != nil ||
		q.output.MediaType == runtime.ContentTypeYAML {
		return nil, otherEncoding
	}

	var review runtime.Object
	var meta *metav1.ObjectMeta
	if q.kind == tokenReview {
		q.token = new(authenticationv1.TokenReview)
		review, meta = q.token, &q.token.ObjectMeta
	} else {
		q.access = new(authorizationv1.SubjectAccessReview)
		review, meta = q.access, &q.access.ObjectMeta
	}
	switch why := decodeExactly(req.Header.Get("Content-Type"), req.Payload, review); {
	case why != understood:
		return nil, why
	case !isEmpty(meta):
		return nil, hasMetadata
	case q.kind == tokenReview:
		q.key = keyOf("token review", &q.token.Spec)
	default:
		q.key = keyOf("access review", &q.access.Spec)
	}
	return q, understood
}

// keyOf digests a spec's protobuf form, which is canonical, length-prefixed,
// and takes in any field that a later Kubernetes adds.
func keyOf(purpose string, spec interface{ Marshal() ([]byte, error) }) credential.Digest {
	encoded, err := spec.Marshal()
	if err != nil {
		panic(err) // these types hold nothing that can fail to marshal
	}
	return credential.Sum(purpose, string(encoded))
}

var emptyMetaSize = new(metav1.ObjectMeta).Size()

func isEmpty(meta *metav1.ObjectMeta) bool { return meta.Size() == emptyMetaSize }

// expires returns when the token under review lapses, if it says.
func (q *question) expires() time.Time {
	if q.token == nil {
		return time.Time{}
	}
	return credential.TokenExpiry(q.token.Spec.Token)
}

// familiarQuery accepts valid values of what client-go and kubectl add.
func familiarQuery(raw string) bool {
	if raw == "" {
		return true
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return false
	}
	for name := range query {
		if name != "timeout" && name != "fieldManager" && name != "fieldValidation" {
			return false
		}
	}
	if _, err := time.ParseDuration(query.Get("timeout")); err != nil && query.Has("timeout") {
		return false
	}
	options := metav1.CreateOptions{FieldManager: query.Get("fieldManager"), FieldValidation: query.Get("fieldValidation")}
	return len(metav1validation.ValidateCreateOptions(&options)) == 0
}

func (q *question) basis() basis {
	switch {
	case q.token != nil:
		return onAccounts
	case q.access.Spec.ResourceAttributes != nil && q.access.Spec.ResourceAttributes.Namespace != "":
		return onAllRBAC
	default:
		return onClusterRBAC
	}
}
