package upstream

import (
	"strings"

	"k8s.io/client-go/rest"
)

// A CredentialKind says what a client presents.
type CredentialKind string

// The kinds. A plugin may come up with either of the others.
const (
	Certificate CredentialKind = "certificate"
	Token       CredentialKind = "token"
	Plugin      CredentialKind = "credential plugin"
)

// A Credential is one of the ways in which a kubeconfig can authenticate.
type Credential struct {
	Kind   CredentialKind
	config *rest.Config
}

// Credentials returns each by itself, since a certificate would hide a token.
func (k *Kubeconfig) Credentials() (all []Credential) {
	add := func(kind CredentialKind, config *rest.Config) {
		config.UserAgent, config.Proxy = k.own.UserAgent, k.own.Proxy
		all = append(all, Credential{kind, config})
	}
	if len(k.own.CertData) > 0 {
		add(Certificate, &rest.Config{TLSClientConfig: rest.TLSClientConfig{CertData: k.own.CertData, KeyData: k.own.KeyData}})
	}
	if k.own.BearerToken != "" {
		add(Token, &rest.Config{BearerToken: strings.TrimSpace(k.own.BearerToken)})
	}
	if k.own.ExecProvider != nil && all == nil { // client-go prefers the others
		add(Plugin, &rest.Config{ExecProvider: k.own.ExecProvider})
	}
	return all
}

// Certificates returns the PEM of its CAs and of its client certificate, if any.
func (k *Kubeconfig) Certificates() (authorities, client []byte) { return k.own.CAData, k.own.CertData }

// Config returns a client configuration that names and trusts no server yet.
func (c Credential) Config() *rest.Config {
	config := *c.config
	config.ExecProvider = config.ExecProvider.DeepCopy() // client-go writes to it
	return &config
}

// Redact removes the credential's token from text.
func (c Credential) Redact(text string) string {
	if c.config.BearerToken == "" {
		return text
	}
	return strings.ReplaceAll(text, c.config.BearerToken, "[token]")
}
