package review

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// Whatever seawall takes for a question, the apiserver's decoder must read as the
// same one, or two questions could share an answer.
func FuzzDecodingAgreesWithTheLibrary(f *testing.F) {
	formatOf := func(protobuf bool) runtime.SerializerInfo {
		format, _ := runtime.SerializerInfoForMediaType(clientscheme.Codecs.SupportedMediaTypes(),
			map[bool]string{false: runtime.ContentTypeJSON, true: runtime.ContentTypeProtobuf}[protobuf])
		return format
	}
	for _, protobuf := range []bool{false, true} {
		for access, review := range map[bool]runtime.Object{false: aboutToken("t"), true: aboutNode("u", "n")} {
			review.GetObjectKind().SetGroupVersionKind(typeOf(review))
			f.Add([]byte(runtime.EncodeOrDie(formatOf(protobuf).Serializer, review)), access, protobuf)
		}
	}
	f.Add([]byte(`{"spec":{"user":"a","user":"b","User":"c"}}`), true, false)
	f.Add([]byte(inEnvelope(bytesField(2, nodeSpec))), true, true)
	f.Fuzz(func(t *testing.T, body []byte, access, protobuf bool) {
		k, into := tokenReview, runtime.Object(new(authenticationv1.TokenReview))
		if access {
			k, into = accessReview, new(authorizationv1.SubjectAccessReview)
		}
		req := stagetest.Request(relay, "POST "+k.path())
		req.Payload = body
		req.Header.Set("Content-Type", formatOf(protobuf).MediaType)
		q, _ := decodeQuestion(req)
		if q == nil {
			return
		}
		decoded, _, err := formatOf(protobuf).Serializer.Decode(body, new(typeOf(into)), nil)
		var want credential.Digest
		switch review := decoded.(type) {
		case *authenticationv1.TokenReview:
			want = keyOf("token review", &review.Spec)
		case *authorizationv1.SubjectAccessReview:
			want = keyOf("access review", &review.Spec)
		}
		if err != nil || q.key != want {
			t.Errorf("%q is %+v to the library (%v), and %+v to seawall", body, decoded, err, q)
		}
	})
}
