package peer

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/replica"
)

var (
	errUnknownKey = errors.New("its key is not that of a replica heard through etcd")
	errOtherKey   = errors.New("its serving key is not this replica's; give all replicas the same --tls-private-key-file")
)

// An identity is how replicas know each other. Keys are pinned, and no CA is trusted: the one that
// signs seawall's certificate may sign others' too.
type identity interface {
	certificate() *tls.Certificate
	// accept returns nil for a key that a replica holds. open says that its connection is not new.
	accept(key crypto.PublicKey, open bool) error
}

// tlsConfig is for both ends.
func tlsConfig(id identity) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return id.certificate(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.certificate(), nil },
		InsecureSkipVerify:   true, //nolint:gosec // the key is pinned below
		VerifyConnection:     func(state tls.ConnectionState) error { return id.accept(keyOf(&state), false) },
	}
}

func keyOf(state *tls.ConnectionState) crypto.PublicKey {
	if len(state.PeerCertificates) == 0 {
		return nil
	}
	return state.PeerCertificates[0].PublicKey
}

// An ownKey lives only in this process. The replicas learn each other's through etcd, so there
// is no certificate to issue or to renew.
type ownKey struct {
	pair   tls.Certificate
	others func() []replica.Endpoint
}

func newOwnKey(others func() []replica.Endpoint) (*ownKey, ed25519.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	template := new(x509.Certificate)
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return &ownKey{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, others}, public, err
}

func (k *ownKey) certificate() *tls.Certificate { return &k.pair }

func (k *ownKey) accept(key crypto.PublicKey, _ bool) error {
	if !slices.ContainsFunc(k.others(), func(other replica.Endpoint) bool { return ed25519.PublicKey(other.Key).Equal(key) }) {
		return errUnknownKey
	}
	return nil
}

// formerKeyLasts keeps connections open while kubelets give every pod a renewed Secret.
const formerKeyLasts = 10 * time.Minute

// A sharedKey is the serving key, which replicas without etcd all hold.
type sharedKey struct {
	serving func() *tls.Certificate

	mu              sync.Mutex
	current, former publicKey
	replaced        time.Time
}

// Every public key of the standard library is a publicKey.
type publicKey interface{ Equal(crypto.PublicKey) bool }

func (k *sharedKey) certificate() *tls.Certificate {
	pair := k.serving()
	key := pair.PrivateKey.(crypto.Signer).Public().(publicKey)
	k.mu.Lock()
	defer k.mu.Unlock()
	if !key.Equal(k.current) {
		k.current, k.former, k.replaced = key, k.current, time.Now()
	}
	return pair
}

func (k *sharedKey) accept(key crypto.PublicKey, open bool) error {
	k.certificate() // notices a new key
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.current.Equal(key) || open && k.former != nil && k.former.Equal(key) && time.Since(k.replaced) < formerKeyLasts {
		return nil
	}
	return errOtherKey
}
