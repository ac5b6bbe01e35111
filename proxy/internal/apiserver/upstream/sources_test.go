package upstream

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/reload"
)

type records string

func (r records) LookupNetIP(context.Context, string, string) (found []netip.Addr, _ error) {
	if r == "" {
		return nil, errors.New("timeout")
	}
	for address := range strings.FieldsSeq(string(r)) {
		found = append(found, netip.MustParseAddr(address))
	}
	return found, nil
}

func TestANamesAddressesAreFollowedAndOutlastItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := setOf(t, nil, group(t, exchange.DefaultGroup, "", "dns+https://cp.example:6443"))
		var stayer *Upstream
		for _, step := range [][2]string{
			{"", ""},
			{"192.0.2.2 2001:db8::1 192.0.2.1", "192.0.2.1:6443 192.0.2.2:6443"},
			{"", "192.0.2.1:6443 192.0.2.2:6443"},
			{"192.0.2.3 192.0.2.1", "192.0.2.1:6443 192.0.2.3:6443"},
		} {
			s.config.Resolver = records(step[0])
			s.resolve(t.Context())
			s.replaceMembers(s.wanted(), health{})
			var hosts []string
			for i, u := range s.All() {
				if hosts = append(hosts, u.Host); stayer == nil {
					stayer = u
				}
				if u.name != "cp.example" || i == 0 && u != stayer {
					t.Errorf("%s is new, or is verified as %s", u.Host, u.name)
				}
			}
			if got := strings.Join(hosts, " "); got != step[1] {
				t.Errorf("after %q: %q, want %q", step[0], got, step[1])
			}
			time.Sleep(resolveInterval)
		}
	})
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	want := &[]Address{{name: "a", port: "443"}, {name: "b", port: "6443", resolve: true}}
	for text, problem := range map[string]string{
		"https://a\ndns+https://b:6443":                                     "",
		"\ufeff# ours\r\n https://a/ # first\r\n\r\ndns+https://b:6443\r\n": "",
		"https://a\nb:6443\n":                                               "line 2",
		"https://user:secret@a":                                             "xxxxx",
		"# nothing\n":                                                       "has 0 URLs",
	} {
		path := filepath.Join(t.TempDir(), "upstreams")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := readList(reload.Files{}, path)
		if problem == "" && !reflect.DeepEqual(got, want) || problem != "" && (err == nil || !strings.Contains(err.Error(), problem)) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}
