package doctor

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8suser "k8s.io/apiserver/pkg/authentication/user"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
)

const configMap = "ConfigMap " + frontproxy.Namespace + "/" + frontproxy.ConfigMapName

// authentication is what the apiservers publish of their flags.
type authentication struct {
	frontProxy *frontproxy.FrontProxy
	clientCAs  []*x509.Certificate
}

func (e *environment) readAuthentication(ctx context.Context) (*authentication, error) {
	if len(e.ready) == 0 {
		return nil, errNoUpstream
	}
	published, err := corev1.NewForConfigOrDie(e.Upstreams.OwnAt(e.ready[0])).ConfigMaps(frontproxy.Namespace).Get(ctx, frontproxy.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", configMap, err)
	}
	frontProxy, err := frontproxy.Fixed(e.FrontProxy, published.Data)
	if err != nil {
		return nil, err
	}
	return &authentication{frontProxy, parseCertificates([]byte(published.Data["client-ca-file"]))}, nil
}

// noCertificateUsers says why nothing can be learned about them, or is empty.
func (e *environment) noCertificateUsers() string {
	switch {
	case e.TokensOnly:
		return "this seawall accepts only tokens"
	case e.FrontProxy == nil || e.ClientCAs == nil:
		return "--proxy-client-cert-file or --client-ca-file did not load"
	case e.authentication == nil:
		return e.authenticationErr.Error()
	default:
		return ""
	}
}

func (e *environment) frontProxy() []Finding {
	trust, separate, clientCA, uid := checkFrontProxy.of(""), checkSeparateCAs.of(""), checkClientCA.of(""), checkUIDHeader.of("")
	if why := e.noCertificateUsers(); why != "" {
		if !e.TokensOnly && e.authentication == nil && len(e.ready) > 0 {
			trust = trust.fail("%s", why).remedy("Seawall refuses certificate users until it has read it. See the check of RBAC, and the apiservers' --requestheader-* flags.")
		} else {
			trust = trust.skip("%s", why)
		}
		return []Finding{trust, separate.skip("%s", why), clientCA.skip("%s", why), uid.skip("%s", why)}
	}
	ours := readCertificates(e.ClientCAFile)
	return []Finding{e.trust(trust), e.separateCAs(separate, ours), sameClientCAs(clientCA, ours, e.authentication.clientCAs), e.uidHeader(uid)}
}

func (e *environment) trust(f Finding) Finding {
	// Certificate users have groups, and their credential's ID as an extra.
	typical := &k8suser.DefaultInfo{Name: "any", Groups: []string{"any"}, Extra: map[string][]string{k8suser.CredentialIDKey: {"any"}}}
	if err := e.authentication.frontProxy.Check(typical); err != nil {
		return f.fail("%v", err).remedy("Use a current certificate from the apiservers' --requestheader-client-ca-file, with a name in their " +
			"--requestheader-allowed-names, and set their username, group and extra headers. With kubeadm it is pki/front-proxy-client.crt.")
	}
	return f.ok("the apiservers take %q for a front proxy", e.FrontProxy.Leaf.Subject.CommonName)
}

func (e *environment) uidHeader(f Finding) Finding {
	if headers := e.authentication.frontProxy.Settings().UIDHeaders; len(headers) > 0 {
		return f.ok("the apiservers read a UID from %q", headers)
	}
	return f.warn("the apiservers read no UID header, so seawall refuses a certificate that has a UID").
		remedy("If your certificates have UIDs, give every apiserver --requestheader-uid-headers=X-Remote-Uid. Releases before 1.33 read no UID from a certificate, and need none.")
}

func (e *environment) separateCAs(f Finding, ours []*x509.Certificate) Finding {
	settings := e.authentication.frontProxy.Settings()
	proxyCAs := parseCertificates([]byte(settings.ClientCA))
	if len(proxyCAs) == 0 {
		return f.skip("%s names no front-proxy CA", configMap)
	}
	for _, clients := range []struct {
		flag string
		cas  []*x509.Certificate
	}{{"the apiservers' --client-ca-file", e.authentication.clientCAs}, {"seawall's --client-ca-file", ours}} {
		for _, ca := range proxyCAs {
			if !trustedBy(ca, clients.cas) && !slices.ContainsFunc(clients.cas, func(c *x509.Certificate) bool { return isOrIssued(ca, c) }) {
				continue
			}
			who := "whoever gets a client certificate with an allowed name"
			if len(settings.AllowedNames) == 0 {
				who = "with no --requestheader-allowed-names, any holder of its certificates"
			}
			return f.fail("the front-proxy CA %q overlaps %s: a proxy can pass for a user, and %s can act as anyone", ca.Subject, clients.flag, who).
				remedy("Give front proxies a CA that signs nothing else. " + configMap + " keeps a CA until it expires, so then remove the old one there.")
		}
	}
	return f.ok("no front-proxy CA is a client CA")
}

// sameClientCAs matters because the apiserver believes whomever seawall verified.
func sameClientCAs(f Finding, ours, theirs []*x509.Certificate) Finding {
	const remedy = "Give seawall the same --client-ca-file as the apiservers."
	for _, ca := range ours {
		if !trustedBy(ca, theirs) {
			return f.fail("seawall would admit the users of %q, whom the apiservers do not", ca.Subject).remedy(remedy)
		}
	}
	for _, ca := range theirs {
		if !trustedBy(ca, ours) {
			return f.warn("seawall would refuse the users of %q, whom the apiservers admit or once did", ca.Subject).remedy(remedy)
		}
	}
	return f.ok("seawall and the apiservers trust the same CAs")
}

func trustedBy(ca *x509.Certificate, by []*x509.Certificate) bool {
	return slices.ContainsFunc(by, func(root *x509.Certificate) bool { return isOrIssued(root, ca) })
}

// isOrIssued compares keys, since a renewed CA is a new certificate.
func isOrIssued(root, ca *x509.Certificate) bool {
	return bytes.Equal(root.RawSubjectPublicKeyInfo, ca.RawSubjectPublicKeyInfo) || ca.CheckSignatureFrom(root) == nil
}
