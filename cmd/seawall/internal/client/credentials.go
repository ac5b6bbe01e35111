package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	certutil "k8s.io/client-go/util/cert"
)

// Credentials name the files for a connection over TLS.
type Credentials struct {
	// CertificateAuthority defaults to the system's.
	CertificateAuthority string
	ClientCertificate    string
	ClientKey            string
	// TLSServerName defaults to the server's host.
	TLSServerName string
	TokenFile     string
}

func (c *Client) secure() ([]grpc.DialOption, error) {
	config, err := c.config.tlsConfig()
	if err != nil {
		return nil, err
	}
	authority := c.config.Server
	if c.config.TLSServerName != "" {
		authority = c.config.TLSServerName
	}
	options := []grpc.DialOption{
		grpc.WithAuthority(authority),
		grpc.WithTransportCredentials(handshakeRecorder{credentials.NewTLS(config), c}),
	}
	if c.config.TokenFile == "" {
		return options, nil
	}
	token, err := readToken(c.config.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	return append(options, grpc.WithPerRPCCredentials(token)), nil
}

func (c Credentials) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CertificateAuthority != "" {
		authorities, err := readText(c.CertificateAuthority)
		if err == nil {
			config.RootCAs, err = certutil.NewPoolFromBytes(authorities)
		}
		if err != nil {
			return nil, fmt.Errorf("--certificate-authority: %w", err)
		}
	}
	if (c.ClientCertificate == "") != (c.ClientKey == "") {
		return nil, errors.New("--client-certificate and --client-key must be given together")
	}
	if c.ClientCertificate != "" {
		certificate, certificateErr := readText(c.ClientCertificate)
		key, keyErr := readText(c.ClientKey)
		pair, err := tls.X509KeyPair(certificate, key)
		if err := cmp.Or(certificateErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("--client-certificate and --client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func readText(file string) ([]byte, error) {
	content, err := os.ReadFile(file)
	return bytes.TrimPrefix(content, []byte("\ufeff")), err
}

type handshakeRecorder struct {
	credentials.TransportCredentials
	client *Client
}

func (r handshakeRecorder) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := r.TransportCredentials.ClientHandshake(ctx, authority, raw)
	r.client.connectErr.Store(&err)
	return conn, info, err
}

type bearerToken string

func readToken(file string) (bearerToken, error) {
	content, err := readText(file)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		// The name is left out, in case it is the token itself.
		return "", failure.Err
	}
	token := strings.TrimSpace(string(content))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("the file must hold one bearer token and nothing else")
	}
	return bearerToken(token), nil
}

func (t bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(t)}, nil
}

func (bearerToken) RequireTransportSecurity() bool { return true }
