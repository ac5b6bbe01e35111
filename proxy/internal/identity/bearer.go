package identity

import (
	"encoding/base64"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const webSocketTokenPrefix = "base64url.bearer.authorization.k8s.io."

// tokensOf returns the tokens that the apiserver would try, in its order. The
// library's authenticators cannot serve: they delete what they accept.
func tokensOf(r *http.Request) []string {
	var tokens []string
	scheme, rest, _ := strings.Cut(strings.TrimSpace(r.Header.Get("Authorization")), " ")
	if token, _, _ := strings.Cut(rest, " "); token != "" && strings.EqualFold(scheme, "bearer") {
		tokens = append(tokens, token)
	}
	if token := webSocketToken(r.Header); token != "" {
		tokens = append(tokens, token)
	}
	return tokens
}

func webSocketToken(header http.Header) string {
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") || !httpguts.HeaderValuesContainsToken(header["Connection"], "upgrade") {
		return ""
	}
	for _, protocols := range header["Sec-Websocket-Protocol"] {
		for protocol := range strings.SplitSeq(protocols, ",") {
			if encoded, ok := strings.CutPrefix(strings.TrimSpace(protocol), webSocketTokenPrefix); ok {
				token, err := base64.RawURLEncoding.DecodeString(encoded)
				if err != nil {
					return "" // travels as a stranger's request, and the apiserver refuses it
				}
				return string(token)
			}
		}
	}
	return ""
}
