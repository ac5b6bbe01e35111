package review

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/protobuf/encoding/protowire"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// bytesField encodes a string or a message.
func bytesField(number protowire.Number, content ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(content, "")))
}

// The fields of aboutNode("u", "n"), as an encoder that leaves out empty ones writes them.
var (
	accessType     = bytesField(1, bytesField(1, "authorization.k8s.io/v1"), bytesField(2, "SubjectAccessReview"))
	nodeAttributes = bytesField(2, "get") + bytesField(5, "nodes") + bytesField(6, "metrics") + bytesField(7, "n")
	nodeSpec       = bytesField(1, nodeAttributes) + bytesField(3, "u")
)

func inEnvelope(review ...string) string {
	return protobufMagic + accessType + bytesField(2, review...)
}

func protobufRequest(body string) *exchange.Request {
	req := request(relay, aboutNode("u", "n"))
	req.Header.Set("Content-Type", runtime.ContentTypeProtobuf)
	req.Payload = []byte(body)
	return req
}

func TestEveryProtobufSpellingOfAQuestionIsAHit(t *testing.T) {
	for name, body := range map[string]string{
		"without empty fields": inEnvelope(bytesField(2, nodeSpec)),
		"with some":            inEnvelope(bytesField(1, bytesField(1), bytesField(8)), bytesField(2, nodeSpec, bytesField(6)), bytesField(3)),
		"in another order":     protobufMagic + bytesField(2, bytesField(2, bytesField(3, "u"), bytesField(1, nodeAttributes))) + accessType,
		"with a content type":  inEnvelope(bytesField(2, nodeSpec)) + bytesField(3) + bytesField(4, runtime.ContentTypeProtobuf),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{}, false)
			r.ask(relay, aboutNode("u", "n"))
			if got := r.send(protobufRequest(body)); !allowed(got) || r.calls.Load() != 1 {
				t.Errorf("%s: got %d %s after %d upstream reviews", name, got.Code, got.Body, r.calls.Load())
			}
		})
	}
}

func TestEachBypassIsCountedByItsReason(t *testing.T) {
	plain, future := inEnvelope(bytesField(2, nodeSpec)), bytesField(60, "x")
	changed := func(change func(*exchange.Request)) *exchange.Request {
		req := protobufRequest(plain)
		change(req)
		return req
	}
	asJSON := func(body string) *exchange.Request {
		return changed(func(r *exchange.Request) { r.Header.Del("Content-Type"); r.Payload = []byte(body) })
	}
	for want, requests := range map[bypassReason][]*exchange.Request{
		unknownField: {
			protobufRequest(plain + future),
			protobufRequest(inEnvelope(bytesField(2, nodeSpec), future)),
			protobufRequest(inEnvelope(bytesField(1, future), bytesField(2, nodeSpec))),
			protobufRequest(inEnvelope(bytesField(2, nodeSpec, future))),
			protobufRequest(inEnvelope(bytesField(2, bytesField(1, nodeAttributes, future)))),
			protobufRequest(inEnvelope(bytesField(2, nodeSpec, bytesField(5, bytesField(1, "key"), bytesField(2, future))))),
			protobufRequest(inEnvelope(bytesField(2, nodeSpec, bytesField(3, "admin")))),
			protobufRequest(inEnvelope(bytesField(2, nodeSpec), bytesField(2))),
			asJSON(`{"spec": {"future": 1}}`),
		},
		malformed: {
			protobufRequest(plain[:len(plain)-1]),
			protobufRequest(strings.TrimPrefix(plain, protobufMagic)),
			// The decoder would take this number for the length of a key.
			protobufRequest(inEnvelope(bytesField(2, nodeSpec, bytesField(5, "\x08\x00")))),
			asJSON(`{`),
		},
		otherEncoding: {
			protobufRequest(plain + bytesField(3, "gzip")),
			changed(func(r *exchange.Request) { r.Header.Set("Content-Type", runtime.ContentTypeYAML) }),
			changed(func(r *exchange.Request) { r.Header.Set("Accept", runtime.ContentTypeYAML) }),
		},
		hasMetadata:  {protobufRequest(inEnvelope(bytesField(1, bytesField(1, "name")), bytesField(2, nodeSpec)))},
		oversized:    {protobufRequest(inEnvelope(bytesField(2, bytesField(3, strings.Repeat("u", maxQuestionSize)))))},
		anonymous:    {changed(func(r *exchange.Request) { r.Caller = exchange.Nobody })},
		impersonated: {changed(func(r *exchange.Request) { r.Header.Set("Impersonate-User", "u") })},
		otherOptions: {changed(func(r *exchange.Request) { r.URL.RawQuery = "dryRun=All" })},
		cacheOff:     {protobufRequest(plain)},
		observing:    {changed(func(r *exchange.Request) { r.Gate.Observing = true })},
	} {
		for i, req := range requests {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Config{}, false)
				r.ask(relay, aboutNode("u", "n"))
				if want == cacheOff {
					r.SetLifetimes(Lifetimes{})
				}
				r.send(req)
				counted := slices.IndexFunc(r.bypasses[accessReview][1:], func(c prometheus.Counter) bool { return testutil.ToFloat64(c) == 1 })
				if got := bypassReason(counted + 1); got != want || r.calls.Load() != 2 {
					t.Errorf("case %d of %q was counted as %q, after %d upstream reviews", i, want, got, r.calls.Load())
				}
			})
		}
	}
}

// The tags are not what the library's encoder is generated from, and could differ.
func TestAllThatTheLibraryEncodesIsUnderstood(t *testing.T) {
	format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	filler := randfill.NewWithSeed(1).NilChance(0).NumElements(2, 2)
	for _, review := range []runtime.Object{new(authenticationv1.TokenReview), new(authorizationv1.SubjectAccessReview)} {
		for range 20 {
			filler.Fill(review)
			review.GetObjectKind().SetGroupVersionKind(typeOf(review))
			data := []byte(runtime.EncodeOrDie(format.Serializer, review))
			if why := decodeExactly(runtime.ContentTypeProtobuf, data, review); why != understood {
				t.Fatalf("%+v is not understood: %v", review, why)
			}
		}
	}
}
