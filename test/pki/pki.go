// Package pki issues the throwaway ECDSA certificates of a local control plane.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

const defaultLifetime = 30 * 24 * time.Hour

// uidAttribute is the subject attribute that kube-apiserver reads a UID from.
var uidAttribute = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57683, 2}

// A KeyPair is a certificate and its private key.
type KeyPair struct {
	CertPEM, KeyPEM []byte

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// TLS returns the pair in the form that crypto/tls takes.
func (p *KeyPair) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{p.cert.Raw}, PrivateKey: p.key, Leaf: p.cert}
}

// Write replaces each file atomically, so a server that reloads them never
// reads half of one.
func (p *KeyPair) Write(certFile, keyFile string) error {
	return errors.Join(ReplaceFile(keyFile, p.KeyPEM), ReplaceFile(certFile, p.CertPEM))
}

// ReplaceFile atomically writes a file that only its owner can read.
func ReplaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// A CA is a self-signed certificate authority.
type CA struct{ KeyPair }

// NewCA returns an authority that nothing trusts yet.
func NewCA(name string) (*CA, error) {
	pair, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}, nil)
	if err != nil {
		return nil, err
	}
	return &CA{*pair}, nil
}

// Pool returns a pool that trusts only this authority.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.cert)
	return pool
}

// A Subject is the Kubernetes user that a client certificate names.
type Subject struct {
	User   string
	Groups []string
	UID    string // optional

	// NotBefore and NotAfter default to an hour ago and 30 days from now.
	NotBefore, NotAfter time.Time
}

// IssueClient returns a client certificate for s.
func (ca *CA) IssueClient(s Subject) (*KeyPair, error) {
	name := pkix.Name{CommonName: s.User, Organization: s.Groups}
	if s.UID != "" {
		name.ExtraNames = []pkix.AttributeTypeAndValue{{Type: uidAttribute, Value: s.UID}}
	}
	return issue(&x509.Certificate{
		Subject:     name,
		NotBefore:   s.NotBefore,
		NotAfter:    s.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca)
}

// IssueServing returns a serving certificate that is valid for loopback and
// for the given further DNS names.
func (ca *CA) IssueServing(commonName string, dnsNames ...string) (*KeyPair, error) {
	return issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		DNSNames:    append([]string{"localhost"}, dnsNames...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca)
}

// NewSigningKey returns a PEM private key, such as signs service-account tokens.
func NewSigningKey() ([]byte, error) {
	_, keyPEM, err := newKey()
	return keyPEM, err
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), nil
}

// issue signs template with a new key; a nil issuer makes it self-signed.
func issue(template *x509.Certificate, issuer *CA) (*KeyPair, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	if template.NotBefore.IsZero() {
		template.NotBefore = time.Now().Add(-time.Hour)
	}
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(defaultLifetime)
	}
	parent, signer := template, key
	if issuer != nil {
		parent, signer = issuer.cert, issuer.key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate for %q: %w", template.Subject.CommonName, err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return &KeyPair{CertPEM: certPEM, KeyPEM: keyPEM, cert: cert, key: key}, nil
}
