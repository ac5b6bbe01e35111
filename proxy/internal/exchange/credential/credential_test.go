package credential

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"
)

func TestDifferentFieldsNeverShareADigest(t *testing.T) {
	long := strings.Repeat("x", 5000)
	seen := map[Digest][]string{}
	for _, fields := range [][]string{nil, {""}, {"", ""}, {"ab"}, {"a", "b"}, {"ab", ""}, {"", "ab"}, {"\x01a"}, {long}, {long + "y"}} {
		digest := Sum("test", fields...)
		if other, ok := seen[digest]; ok {
			t.Errorf("%q and %q share a digest", fields, other)
		}
		if seen[digest] = fields; digest != Sum("test", fields...) || digest == Sum("other", fields...) {
			t.Errorf("%q: the digest is unstable, or ignores its purpose", fields)
		}
	}
}

func TestTokenExpiry(t *testing.T) {
	jwt := func(claims string) string { return "h." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".s" }
	for token, want := range map[string]time.Time{
		jwt(`{"exp":1700000000}`):   time.Unix(1700000000, 0),
		jwt(`{"exp":1700000000.9}`): time.Unix(1700000000, 0),
		jwt(`{"exp":"1700000000"}`): time.Unix(1700000000, 0),
		jwt(`{"exp":-5}`):           time.Unix(0, 0),
		jwt(`{"exp":1e300}`):        time.Unix(1<<40, 0),
		jwt(`{"sub":"legacy"}`):     {},
		jwt(`not JSON`):             {},
		"abcdef.0123456789abcdef":   {},
		"a.b.c.d.e":                 {},
	} {
		if got := TokenExpiry(token); !got.Equal(want) {
			t.Errorf("TokenExpiry(%q) = %v, want %v", token, got, want)
		}
	}
}
