package peer

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"

	"seawall.dev/seawall/proxy/internal/replica"
)

var errUnknownKey = errors.New("its key is not that of a replica heard through etcd")

// An identity is a key that lives only in this process. The replicas learn each other's
// through etcd, so there is no certificate to issue or to renew.
type identity struct {
	key         ed25519.PublicKey
	certificate tls.Certificate
}

func newIdentity() (identity, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return identity{}, err
	}
	template := new(x509.Certificate)
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return identity{public, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}}, err
}

// tlsConfig is for both ends. It accepts only the keys of peers.
func (id identity) tlsConfig(peers func() []replica.Endpoint) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		InsecureSkipVerify: true, //nolint:gosec // the key is pinned below, and no CA has signed it
		VerifyConnection:   func(state tls.ConnectionState) error { return verify(&state, peers()) },
	}
}

func verify(state *tls.ConnectionState, peers []replica.Endpoint) error {
	if len(state.PeerCertificates) > 0 {
		key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
		if ok && slices.ContainsFunc(peers, func(p replica.Endpoint) bool { return bytes.Equal(p.Key, key) }) {
			return nil
		}
	}
	return errUnknownKey
}
