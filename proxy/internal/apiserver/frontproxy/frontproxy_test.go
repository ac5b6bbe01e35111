package frontproxy

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/user"
)

func selfSigned(t *testing.T) (*tls.Certificate, string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "proxy"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	leaf, parseErr := x509.ParseCertificate(der)
	if err = errors.Join(err, parseErr); err != nil {
		t.Fatal(err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, Leaf: leaf}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// setUp returns a way to start front proxies on one data directory, and
// settings that trust them.
func setUp(t *testing.T) (start func() *FrontProxy, data map[string]string) {
	certificate, ca := selfSigned(t)
	dir := t.TempDir()
	return func() *FrontProxy {
			return New(func() *tls.Certificate { return certificate }, dir, slog.New(slog.DiscardHandler))
		}, map[string]string{
			"requestheader-client-ca-file":       ca,
			"requestheader-allowed-names":        `["proxy"]`,
			"requestheader-username-headers":     `["x-corp-user","X-Remote-User"]`,
			"requestheader-uid-headers":          `["X-Corp-Uid"]`,
			"requestheader-group-headers":        `["X-Remote-Group"," X-Corp-Group"]`,
			"requestheader-extra-headers-prefix": `["X-CORP-EXTRA-"]`,
		}
}

var operator = &user.DefaultInfo{
	Name: "opérateur", UID: "42", Groups: []string{"a,b", "c"},
	Extra: map[string][]string{"example.com/Mixed Case%2f": {"x", "y"}},
}

func TestTheLibraryReadsBackExactlyTheAssertedUser(t *testing.T) {
	start, data := setUp(t)
	start().Learn(data)
	restarted := start()

	r := &http.Request{Header: http.Header{"Accept": {"*/*"}}}
	for _, forged := range []string{"X-Corp-User", "X-Remote-User", "X-Corp-Uid", "X-Corp-Group", "X-Remote-Group", "X-Corp-Extra-Scopes", "X-Remote-Other"} {
		r.Header.Set(forged, "system:masters")
	}
	if err := restarted.Assert(r.Header, operator); err != nil {
		t.Fatal(err)
	}
	apiserver, _ := headerrequest.New([]string{"x-corp-user", "X-Remote-User"}, []string{"X-Corp-Uid"},
		[]string{"X-Remote-Group", " X-Corp-Group"}, []string{"X-CORP-EXTRA-"})
	got, _, _ := apiserver.AuthenticateRequest(r)
	if !reflect.DeepEqual(got.User, operator) || len(r.Header) != 1 {
		t.Errorf("the apiserver sees %+v and then %v", got.User, r.Header)
	}
}

func TestRefusesWhatWouldArriveAsSomeoneElse(t *testing.T) {
	_, otherCA := selfSigned(t)
	for _, tt := range []struct{ key, value, want string }{
		{"requestheader-client-ca-file", otherCA, "--requestheader-client-ca-file"},
		{"requestheader-client-ca-file", "", "--requestheader-client-ca-file"},
		{"requestheader-allowed-names", `["aggregator"]`, "--requestheader-allowed-names"},
		{"requestheader-username-headers", "", "--requestheader-username-headers"},
		{"requestheader-uid-headers", "", "--requestheader-uid-headers"},
		{"requestheader-group-headers", "[]", "--requestheader-group-headers"},
		{"requestheader-extra-headers-prefix", "null", "--requestheader-extra-headers-prefix"},
		{"requestheader-group-headers", "not JSON", "not known"},
	} {
		start, data := setUp(t)
		f := start()
		f.Learn(data)
		if err := f.Check(operator); err != nil {
			t.Fatal(err)
		}
		data[tt.key] = tt.value
		f.Learn(data)
		if err := f.Assert(http.Header{}, operator); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s = %.20q: %v, want an error about %s", tt.key, tt.value, err, tt.want)
		}
	}
}

func TestUnreadableSavedSettingsAreUnknown(t *testing.T) {
	for _, content := range []string{"", "{", `{"format":99,"settings":{}}`} {
		start, _ := setUp(t)
		if err := os.WriteFile(start().file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := start().Check(operator); !errors.Is(err, ErrUnknown) {
			t.Errorf("saved as %q: %v, want unknown settings", content, err)
		}
	}
}

func TestCheckText(t *testing.T) {
	for text, ok := range map[string]bool{
		"system:masters": true, "two words": true, "équipe": true,
		"": false, " system:masters": false, "system:masters\t": false, "a\r\nX-Remote-Group: b": false, "a\x00": false,
	} {
		for _, who := range []*user.DefaultInfo{{Name: text}, {Name: "u", Groups: []string{text}}, {Name: "u", Extra: map[string][]string{"k": {text}}}} {
			if err := CheckText(who); (err == nil) != ok {
				t.Errorf("CheckText(%+v) = %v", who, err)
			}
		}
	}
}

func TestUnconfirmedSettingsLetOnlyFamiliarHeadersPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, data := setUp(t)
		running := start()
		running.Learn(data)
		passes := func(f *FrontProxy) bool {
			header := http.Header{"X-Added-Later-Group": {"system:masters"}, "Impersonate-User": {"u"}}
			if err := f.Assert(header, operator); err != nil || header.Get("Impersonate-User") != "u" {
				t.Fatalf("Assert: %v, leaving %v", err, header)
			}
			return header.Get("X-Added-Later-Group") != ""
		}
		fresh, restored := passes(running), passes(start())
		time.Sleep(confirmationLifetime)
		if old := passes(running); !fresh || restored || old {
			t.Errorf("an unlisted header passes: %v when fresh, %v when restored, %v when old; want only the first", fresh, restored, old)
		}
	})
}
