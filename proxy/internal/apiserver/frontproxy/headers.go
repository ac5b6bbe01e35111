// Package frontproxy carries certificate users to the apiserver in headers.
//
// Whatever follows the front-proxy certificate in an identity header is
// believed, and each cluster may choose its own header names. So no user is
// asserted until the names are known, every one of them is stripped first, and
// an identity that would not arrive exactly as it is gets refused.
package frontproxy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apiserver/pkg/authentication/user"
)

const conventionalPrefix = "X-Remote-"

// Settings are the apiservers' --requestheader-* flags.
type Settings struct {
	UsernameHeaders []string `json:"usernameHeaders"`
	UIDHeaders      []string `json:"uidHeaders"`
	GroupHeaders    []string `json:"groupHeaders"`
	ExtraPrefixes   []string `json:"extraPrefixes"`
	AllowedNames    []string `json:"allowedNames"`
	ClientCA        string   `json:"clientCA"`
}

func (s *Settings) strip(header http.Header) {
	for name := range header {
		if s.carriesIdentity(name) {
			delete(header, name)
		}
	}
}

// familiarHeaders are all that Kubernetes' own clients need.
var familiarHeaders = []string{
	"Accept", "Accept-Encoding", "Audit-Id", "Connection", "Content-Encoding", "Content-Type", "If-None-Match",
	"Upgrade", "User-Agent", "X-Forwarded-For", "X-Stream-Protocol-Version",
}

// stripUnfamiliar leaves nothing that could be an identity header not heard of yet.
func stripUnfamiliar(header http.Header) {
	for name := range header {
		if !slices.Contains(familiarHeaders, name) && !strings.HasPrefix(name, "Impersonate-") && !strings.HasPrefix(name, "Sec-Websocket-") {
			delete(header, name)
		}
	}
}

func (s *Settings) carriesIdentity(name string) bool {
	is := func(listed string) bool { return strings.EqualFold(name, listed) }
	startsWith := func(prefix string) bool {
		return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
	}
	return startsWith(conventionalPrefix) || slices.ContainsFunc(s.ExtraPrefixes, startsWith) ||
		slices.ContainsFunc(s.UsernameHeaders, is) || slices.ContainsFunc(s.UIDHeaders, is) ||
		slices.ContainsFunc(s.GroupHeaders, is)
}

// canCarry reports why the apiserver would lose a part of who.
func (s *Settings) canCarry(who *user.DefaultInfo) error {
	var flag string
	switch {
	case len(s.UsernameHeaders) == 0:
		flag = "--requestheader-username-headers"
	case who.UID != "" && len(s.UIDHeaders) == 0:
		flag = "--requestheader-uid-headers"
	case len(who.Groups) > 0 && len(s.GroupHeaders) == 0:
		flag = "--requestheader-group-headers"
	case len(who.Extra) > 0 && len(s.ExtraPrefixes) == 0:
		flag = "--requestheader-extra-headers-prefix"
	default:
		return nil
	}
	return fmt.Errorf("the apiserver would lose part of this identity, because it runs without %s", flag)
}

func (s *Settings) assert(header http.Header, who *user.DefaultInfo) {
	// Under every name, so that no apiserver falls back on the certificate's own.
	for _, name := range s.UsernameHeaders {
		header.Set(name, who.Name)
	}
	if who.UID != "" {
		for _, name := range s.UIDHeaders {
			header.Set(name, who.UID)
		}
	}
	for _, group := range who.Groups {
		header.Add(preferred(s.GroupHeaders), group)
	}
	for key, values := range who.Extra {
		for _, value := range values {
			header.Add(preferred(s.ExtraPrefixes)+escapeExtraKey(key), value)
		}
	}
}

// preferred picks the conventional name if it is listed. The list is merged
// across apiservers, and that is the name they are most likely to share.
func preferred(names []string) string {
	for _, name := range names {
		if strings.HasPrefix(http.CanonicalHeaderKey(name), conventionalPrefix) {
			return name
		}
	}
	return names[0]
}

// escapeExtraKey protects a key from the apiserver, which lowercases it and
// then percent-decodes it.
func escapeExtraKey(key string) string {
	const hex = "0123456789abcdef"
	escaped := make([]byte, 0, len(key)+8)
	for _, b := range []byte(key) {
		if 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '-' || b == '.' {
			escaped = append(escaped, b)
		} else {
			escaped = append(escaped, '%', hex[b>>4], hex[b&15])
		}
	}
	return string(escaped)
}

// CheckText reports whether HTTP would alter who. HTTP/1.1 trims values, which
// would turn the group " system:masters" into the real one.
func CheckText(who *user.DefaultInfo) error {
	texts := append([]string{who.Name}, who.Groups...)
	if who.UID != "" {
		texts = append(texts, who.UID)
	}
	for _, values := range who.Extra {
		texts = append(texts, values...)
	}
	for _, text := range texts {
		if text == "" {
			return errors.New("it has an empty name or group")
		}
		if strings.TrimSpace(text) != text || strings.ContainsFunc(text, unicode.IsControl) {
			return fmt.Errorf("%q has edge whitespace or a control character", text)
		}
	}
	return nil
}
