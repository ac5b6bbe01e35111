package review

import (
	"bytes"
	"maps"
	"net/http"
	"strconv"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener/stall"
)

var scheme, codecs = func() (*runtime.Scheme, serializer.CodecFactory) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(authenticationv1.SchemeGroupVersion, &authenticationv1.TokenReview{})
	scheme.AddKnownTypes(authorizationv1.SchemeGroupVersion, &authorizationv1.SubjectAccessReview{})
	return scheme, serializer.NewCodecFactory(scheme)
}()

func typeOf(review runtime.Object) schema.GroupVersionKind {
	types, _, _ := scheme.ObjectKinds(review) // both reviews are registered
	return types[0]
}

var envelopes = map[schema.GroupVersionKind]message{
	typeOf(new(authenticationv1.TokenReview)):        envelopeOf[authenticationv1.TokenReview](),
	typeOf(new(authorizationv1.SubjectAccessReview)): envelopeOf[authorizationv1.SubjectAccessReview](),
}

// decodeExactly fills into from JSON or protobuf, and returns why it may not hold
// all that data says.
func decodeExactly(contentType string, data []byte, into runtime.Object) bypassReason {
	input, err := negotiation.NegotiateInputSerializerForMediaType(contentType, false, codecs)
	if err != nil || input.MediaType == runtime.ContentTypeYAML {
		return otherEncoding
	}
	want := typeOf(into)
	decoded, got, err := input.StrictSerializer.Decode(data, &want, into)
	switch {
	case runtime.IsStrictDecodingError(err):
		return unknownField
	case err != nil || decoded != into || *got != want:
		return malformed
	}
	into.GetObjectKind().SetGroupVersionKind(want)
	if input.MediaType != runtime.ContentTypeProtobuf {
		return understood
	}
	return envelopes[want].check(data[len(protobufMagic):])
}

// An encoding is reused, to spare a hit a quarter of its garbage. It is wiped first,
// since it may hold a token.
type encoding struct {
	bytes.Buffer
	scratch runtime.Allocator
}

var encodings = sync.Pool{New: func() any { return new(encoding) }}

func (e *encoding) encode(with runtime.Encoder, review runtime.Object) error {
	if protobuf, ok := with.(runtime.EncoderWithAllocator); ok {
		err := protobuf.EncodeWithAllocator(review, e, &e.scratch)
		clear(e.scratch.Allocate(uint64(e.Len())))
		return err
	}
	return with.Encode(review, e)
}

func (e *encoding) free() {
	clear(e.Bytes())
	e.Reset()
	encodings.Put(e)
}

// decodeAnswer takes the status alone, since the rest echoes the token. An access review whose spec
// came back changed, as without selectors from an apiserver that ignores them, is not one to repeat.
func (q *question) decodeAnswer(response *recording) *answer {
	contentType, body := response.Header().Get("Content-Type"), response.body.Bytes()
	if q.kind == tokenReview {
		var review authenticationv1.TokenReview
		if decodeExactly(contentType, body, &review) != understood {
			return nil
		}
		return &answer{token: review.Status.DeepCopy()}
	}
	var review authorizationv1.SubjectAccessReview
	if decodeExactly(contentType, body, &review) != understood || !equality.Semantic.DeepEqual(review.Spec, q.access.Spec) {
		return nil
	}
	return &answer{access: review.Status.DeepCopy()}
}

// encodeReply answers q as the apiserver would: its own spec, with a's status.
func (q *question) encodeReply(a *answer) *encoding {
	var review runtime.Object
	if q.kind == tokenReview {
		q.token.Status, review = *a.token, q.token
	} else {
		q.access.Status, review = *a.access, q.access
	}
	body := encodings.Get().(*encoding)
	if err := body.encode(q.output.Serializer, review); err != nil {
		panic(err) // it was decoded a moment ago
	}
	return body
}

func writeReply(w http.ResponseWriter, req *exchange.Request, mediaType string, parts ...[]byte) {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	header := w.Header()
	values := []string{mediaType, strconv.Itoa(length), "no-cache, private", "seawall; hit"}
	for i, name := range [...]string{"Content-Type", "Content-Length", "Cache-Control", "Cache-Status"} {
		header[name] = values[i : i+1 : i+1]
	}
	req.Status = http.StatusCreated
	stall.Bound(w)
	w.WriteHeader(http.StatusCreated)
	for _, part := range parts {
		_, _ = w.Write(part) // fails only if the client has gone
	}
}

// A recording holds a response back, so that its caller's pace delays nobody
// who waits for the same answer.
type recording struct {
	header  http.Header
	code    int
	body    bytes.Buffer
	refusal exchange.Reason
}

func (r *recording) Header() http.Header {
	if r.header == nil {
		r.header = http.Header{}
	}
	return r.header
}

func (r *recording) WriteHeader(code int) { r.code = code }

func (r *recording) Write(p []byte) (int, error) { return r.body.Write(p) }

// retriable reports whether the response is no verdict on the request.
func (r *recording) retriable() bool {
	return r.code == http.StatusTooManyRequests || r.code >= http.StatusInternalServerError
}

func (r *recording) replay(w http.ResponseWriter, req *exchange.Request) {
	maps.Copy(w.Header(), r.header)
	req.Status, req.Refusal = r.code, r.refusal
	stall.Bound(w)
	w.WriteHeader(r.code)
	_, _ = w.Write(r.body.Bytes()) // fails only if the client has gone
}
