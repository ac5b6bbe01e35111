package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"reflect"

	certutil "k8s.io/client-go/util/cert"

	"seawall.dev/seawall/internal/policyfile"
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/reload"
)

// files gives the current content of the files that the flags name.
type files struct {
	kubeconfig func() *upstream.Kubeconfig
	serving    func() *tls.Certificate
	// In tokens-only mode, frontProxy returns nil and clientCAs is nil.
	frontProxy func() *tls.Certificate
	clientCAs  func() *x509.CertPool
	// adminCAs is nil without --grpc-listen.
	adminCAs func() *x509.CertPool
}

// loadFiles reports every file that is wrong, not only the first.
func loadFiles(config *Config, watcher *reload.Watcher) (*files, error) {
	f := &files{frontProxy: func() *tls.Certificate { return nil }}
	var kubeconfigErr, servingErr, frontProxyErr, clientCAErr, adminCAErr, policyErr error
	f.kubeconfig, kubeconfigErr = reload.Add(watcher, "kubeconfig", func(read reload.Files) (*upstream.Kubeconfig, error) {
		kubeconfig, err := upstream.LoadKubeconfig(read, config.Kubeconfig)
		return kubeconfig, blame("--kubeconfig", err)
	})
	f.serving, servingErr = reload.Add(watcher, "tls-cert-file",
		keyPair("--tls-cert-file", config.TLSCertFile, "--tls-private-key-file", config.TLSPrivateKeyFile))
	if config.ClientCAFile != "" {
		f.clientCAs, clientCAErr = reload.Add(watcher, "client-ca-file", parsed("--client-ca-file", config.ClientCAFile, certutil.NewPoolFromBytes))
	}
	if config.ProxyClientCertFile == "" {
		f.clientCAs = nil
	} else {
		f.frontProxy, frontProxyErr = reload.Add(watcher, "proxy-client-cert-file",
			keyPair("--proxy-client-cert-file", config.ProxyClientCertFile, "--proxy-client-key-file", config.ProxyClientKeyFile))
	}
	if config.AdminCAFile != "" {
		f.adminCAs, adminCAErr = reload.Add(watcher, "admin-ca-file", parsed("--admin-ca-file", config.AdminCAFile, certutil.NewPoolFromBytes))
	}
	if config.PolicyFile != "" { // the store takes it from here
		_, _, policyErr = readPolicy(reload.Files{}, config.PolicyFile)
	}
	return f, errors.Join(kubeconfigErr, servingErr, frontProxyErr, clientCAErr, adminCAErr, policyErr)
}

// readPolicy reads a file, or a folder with all that is in it.
func readPolicy(files reload.Files, path string) (_ *policy.Policy, document string, _ error) {
	reader := policyfile.Reader{Recursive: true}
	sources, err := reader.Read(path)
	if err != nil {
		return nil, "", blame("--policy", err)
	}
	changed := func() bool {
		again, err := reader.Read(path)
		return err != nil || !reflect.DeepEqual(again, sources)
	}
	// The kubelet may swap a ConfigMap's volume between two files, and half of each is nobody's policy.
	if changed() {
		return nil, "", fmt.Errorf("--policy: %s changed while it was read", path)
	}
	files[path] = changed
	p, document, err := policy.Join(sources...)
	return p, document, blame("--policy", err)
}

func keyPair(certFlag, certPath, keyFlag, keyPath string) func(reload.Files) (*tls.Certificate, error) {
	return func(files reload.Files) (*tls.Certificate, error) {
		certPEM, certErr := files.ReadText(certPath)
		keyPEM, keyErr := files.ReadText(keyPath)
		if err := errors.Join(blame(certFlag, certErr), blame(keyFlag, keyErr)); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil {
			return nil, fmt.Errorf("%s %s and %s %s: %w", certFlag, certPath, keyFlag, keyPath, err)
		}
		return &pair, nil
	}
}

func parsed[T any](flag, path string, parse func([]byte) (*T, error)) func(reload.Files) (*T, error) {
	return func(files reload.Files) (*T, error) {
		content, err := files.ReadText(path)
		if err != nil {
			return nil, blame(flag, err)
		}
		value, err := parse(content)
		return value, blame(flag+" "+path, err)
	}
}

// blame names the flag at fault, if err is not nil.
func blame(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", flag, err)
}

// servingTLS asks for a client certificate but leaves verifying it to the
// chain, as the apiserver does: a bad one may come with a good token. It asks
// even in tokens-only mode, or certificate users would pass as anonymous.
func (f *files) servingTLS() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		ClientAuth:     tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return f.serving(), nil },
	}
}
