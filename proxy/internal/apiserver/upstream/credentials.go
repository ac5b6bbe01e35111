package upstream

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"seawall.dev/seawall/proxy/internal/reload"
)

// A Kubeconfig is seawall's own identity and its trust in the upstreams.
type Kubeconfig struct {
	// Server is the default upstream.
	Server string
	roots  *x509.CertPool // nil for the system's
	own    *rest.Config
}

// LoadKubeconfig reads the current context of the file at path.
func LoadKubeconfig(files reload.Files, path string) (*Kubeconfig, error) {
	if _, err := files.ReadText(path); err != nil {
		return nil, err
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	if file.CurrentContext == "" {
		return nil, fmt.Errorf("%s names no current-context", path)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	if config.Insecure {
		return nil, errors.New("insecure-skip-tls-verify would send every caller's token to an unverified server; set certificate-authority instead")
	}
	if err := inlineFiles(files, config); err != nil {
		return nil, err
	}

	k := &Kubeconfig{Server: config.Host, own: config}
	if len(config.CAData) > 0 {
		if k.roots, err = certutil.NewPoolFromBytes(config.CAData); err != nil {
			return nil, fmt.Errorf("certificate-authority: %w", err)
		}
	}
	config.UserAgent = "seawall"
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // dial upstreams directly
	if _, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	return k, nil
}

// inlineFiles reads what the kubeconfig refers to, so that changes are noticed.
func inlineFiles(files reload.Files, config *rest.Config) error {
	var token []byte
	for path, content := range map[*string]*[]byte{
		&config.CAFile:          &config.CAData,
		&config.CertFile:        &config.CertData,
		&config.KeyFile:         &config.KeyData,
		&config.BearerTokenFile: &token,
	} {
		if *path == "" {
			continue
		}
		var err error
		if *content, err = files.ReadText(*path); err != nil {
			return err
		}
	}
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	return nil
}

// tlsConfig trusts the upstreams and presents certificate, if there is one.
func (k *Kubeconfig) tlsConfig(name string, certificate *tls.Certificate) *tls.Config {
	config := &tls.Config{RootCAs: k.roots, ServerName: cmp.Or(k.own.ServerName, name), MinVersion: tls.VersionTLS12}
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return config
}
