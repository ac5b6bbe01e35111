package controlplane

import (
	"bytes"
	"encoding/csv"
	"errors"
	"strings"

	"seawall.dev/seawall/test/pki"
)

const (
	// FrontProxyUser is the only name the apiservers accept on a front-proxy
	// certificate.
	FrontProxyUser = "front-proxy-client"
	// KubeletClientUser names the ClientCA certificate that the apiservers
	// present to kubelets. They accept any certificate in return.
	KubeletClientUser = "kube-apiserver-kubelet-client"
)

// Files in ControlPlane.Dir that all apiservers share.
const (
	clientCAFile     = "client-ca.crt"
	frontProxyCAFile = "front-proxy-ca.crt"
	servingCertFile  = "apiserver.crt"
	servingKeyFile   = "apiserver.key"
	proxyCertFile    = "front-proxy-client.crt"
	proxyKeyFile     = "front-proxy-client.key"
	kubeletCertFile  = "kubelet-client.crt"
	kubeletKeyFile   = "kubelet-client.key"
	signingKeyFile   = "service-account.key"
	staticTokensFile = "tokens.csv"
)

// A StaticToken is one line of the apiservers' token file.
type StaticToken struct {
	Token, User, UID string
	Groups           []string
}

// User returns an identity with a new client certificate.
func (cp *ControlPlane) User(subject pki.Subject) (Identity, error) {
	cert, err := cp.ClientCA.IssueClient(subject)
	return Identity{Cert: cert}, err
}

// Kubelet returns the identity of a node, which need not exist.
func (cp *ControlPlane) Kubelet(node string) (Identity, error) {
	return cp.User(pki.Subject{User: "system:node:" + node, Groups: []string{"system:nodes"}})
}

// IssueFrontProxy returns a new certificate whose identity headers the
// apiservers believe.
func (cp *ControlPlane) IssueFrontProxy() (*pki.KeyPair, error) {
	return cp.FrontProxyCA.IssueClient(pki.Subject{User: FrontProxyUser})
}

// ClientCAFile returns the bundle of client CAs that the apiservers reload.
func (cp *ControlPlane) ClientCAFile() string { return cp.path(clientCAFile) }

// SigningKeyFile returns the key of service-account tokens.
func (cp *ControlPlane) SigningKeyFile() string { return cp.path(signingKeyFile) }

func (cp *ControlPlane) writeCredentials(tokens []StaticToken) error {
	var servingErr, clientErr, proxyErr error
	cp.ServingCA, servingErr = pki.NewCA("serving-ca")
	cp.ClientCA, clientErr = pki.NewCA("client-ca")
	cp.FrontProxyCA, proxyErr = pki.NewCA("front-proxy-ca")
	if err := errors.Join(servingErr, clientErr, proxyErr); err != nil {
		return err
	}
	serving, servingErr := cp.ServingCA.IssueServing("kube-apiserver")
	kubelet, clientErr := cp.ClientCA.IssueClient(pki.Subject{User: KubeletClientUser})
	proxy, proxyErr := cp.IssueFrontProxy()
	admin, adminErr := cp.User(pki.Subject{User: "admin", Groups: []string{"system:masters"}})
	signingKey, signingErr := pki.NewSigningKey()
	tokenFile, tokenErr := encodeTokens(tokens)
	if err := errors.Join(servingErr, clientErr, proxyErr, adminErr, signingErr, tokenErr); err != nil {
		return err
	}
	cp.Admin = admin
	return errors.Join(
		pki.ReplaceFile(cp.path(clientCAFile), cp.ClientCA.CertPEM),
		pki.ReplaceFile(cp.path(frontProxyCAFile), cp.FrontProxyCA.CertPEM),
		pki.ReplaceFile(cp.path(signingKeyFile), signingKey),
		pki.ReplaceFile(cp.path(staticTokensFile), tokenFile),
		serving.Write(cp.path(servingCertFile), cp.path(servingKeyFile)),
		kubelet.Write(cp.path(kubeletCertFile), cp.path(kubeletKeyFile)),
		proxy.Write(cp.path(proxyCertFile), cp.path(proxyKeyFile)),
	)
}

func encodeTokens(tokens []StaticToken) ([]byte, error) {
	var records [][]string
	for _, token := range tokens {
		record := []string{token.Token, token.User, token.UID}
		// An empty fourth column would become a group with an empty name.
		if len(token.Groups) > 0 {
			record = append(record, strings.Join(token.Groups, ","))
		}
		records = append(records, record)
	}
	var file bytes.Buffer
	err := csv.NewWriter(&file).WriteAll(records)
	return file.Bytes(), err
}
