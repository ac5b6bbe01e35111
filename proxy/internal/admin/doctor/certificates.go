package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"seawall.dev/seawall/proxy/internal/reload"
)

const renewalNotice = 30 * 24 * time.Hour

// serviceNames are those by which pods reach the Service default/kubernetes.
var serviceNames = []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}

func (e *environment) expiry(now time.Time) []Finding {
	findings := []Finding{chainExpiry("--tls-cert-file", chainOf(e.Serving), now)}
	if !e.TokensOnly {
		findings = append(findings,
			chainExpiry("--proxy-client-cert-file", chainOf(e.FrontProxy), now), bundleExpiry("--client-ca-file", readCertificates(e.ClientCAFile), now))
	}
	if e.AdminCAFile != "" {
		findings = append(findings, bundleExpiry("--admin-ca-file", readCertificates(e.AdminCAFile), now))
	}
	if e.Kubeconfig == nil {
		return append(findings, chainExpiry(ownSource, nil, now))
	}
	authorities, client := e.Kubeconfig.Certificates()
	if len(client) > 0 {
		findings = append(findings, chainExpiry("certificate of "+ownSource, parseCertificates(client), now))
	}
	if len(authorities) > 0 {
		findings = append(findings, bundleExpiry("CA of "+ownSource, parseCertificates(authorities), now))
	}
	return findings
}

// chainExpiry reports on the certificate with the worst problem.
func chainExpiry(subject string, chain []*x509.Certificate, now time.Time) Finding {
	f := checkExpiry.of(subject)
	if len(chain) == 0 {
		return f.skip("the file did not load")
	}
	const renew = "Renew it. A running seawall takes the new file within a second."
	first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	if now.After(first.NotAfter) {
		return f.fail("%q expired at %s", first.Subject, date(first.NotAfter)).remedy(renew)
	}
	for _, c := range chain {
		if now.Before(c.NotBefore) {
			return f.fail("%q is not valid before %s", c.Subject, date(c.NotBefore)).remedy("Check this machine's clock, and the issuer's.")
		}
	}
	for _, c := range chain {
		// A short-lived certificate is not overdue until its renewal should have run.
		if c.NotAfter.Sub(now) < min(renewalNotice, c.NotAfter.Sub(c.NotBefore)/5) {
			return f.warn("%q expires at %s", c.Subject, date(c.NotAfter)).remedy(renew)
		}
	}
	return f.ok("valid until %s", date(first.NotAfter))
}

// bundleExpiry only warns while one CA is valid, as during a rotation.
func bundleExpiry(subject string, bundle []*x509.Certificate, now time.Time) Finding {
	f := chainExpiry(subject, bundle, now)
	valid := func(c *x509.Certificate) bool { return !now.Before(c.NotBefore) && !now.After(c.NotAfter) }
	if f.Result == Failed && slices.ContainsFunc(bundle, valid) {
		return f.warn("%s, though another CA in the file is valid", f.Detail).remedy("Remove it, unless it is about to come into use.")
	}
	return f
}

func date(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// servingCertificate only warns, since a seawall need not serve pods.
func (e *environment) servingCertificate() []Finding {
	names, issuer := checkNames.of("names"), checkNames.of("issuer")
	if e.Serving == nil {
		return []Finding{names.skip("--tls-cert-file did not load"), issuer.skip("--tls-cert-file did not load")}
	}
	names = names.ok("it has the names of the Service default/kubernetes")
	if lacking := e.uncovered(serviceNames); lacking != "" {
		names = names.warn("it lacks %s", lacking).remedy("Reissue --tls-cert-file with these names before pods are routed through seawall.")
	}
	return []Finding{names, e.servingIssuer(issuer)}
}

func (e *environment) servingIssuer(f Finding) Finding {
	if e.Kubeconfig == nil {
		return f.skip("--kubeconfig did not load")
	}
	authorities, _ := e.Kubeconfig.Certificates()
	if len(authorities) == 0 {
		return f.skip("--kubeconfig names no CA to compare with")
	}
	chain := chainOf(e.Serving)
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: poolOf(parseCertificates(authorities)), Intermediates: poolOf(chain[1:])}); err != nil {
		return f.warn("clients that trust only the apiservers' CA will refuse it: %v", err).
			remedy("Issue --tls-cert-file from the cluster's CA, or give its own CA to every client.")
	}
	return f.ok("clients that trust the apiservers' CA trust it")
}

// uncovered lists the hosts that the serving certificate is not good for.
func (e *environment) uncovered(hosts []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return e.Serving.Leaf.VerifyHostname(host) == nil }), ", ")
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}

func chainOf(pair *tls.Certificate) (chain []*x509.Certificate) {
	if pair == nil {
		return nil
	}
	for _, der := range pair.Certificate {
		if c, err := x509.ParseCertificate(der); err == nil {
			chain = append(chain, c)
		}
	}
	return chain
}

// readCertificates returns none for a bad file, which the check of files reports.
func readCertificates(path string) []*x509.Certificate {
	text, _ := reload.Files{}.ReadText(path)
	return parseCertificates(text)
}

func parseCertificates(pem []byte) []*x509.Certificate {
	certificates, err := certutil.ParseCertsPEM(pem)
	if err != nil {
		return nil
	}
	return certificates
}
