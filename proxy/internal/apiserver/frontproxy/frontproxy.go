package frontproxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// ErrUnknown means that no apiserver has told its header names yet.
var ErrUnknown = errors.New("the apiserver's identity headers are not known yet; " +
	"seawall reads them from ConfigMap " + Namespace + "/" + ConfigMapName)

// trustLifetime is how long a check of seawall's own certificate is reused.
const trustLifetime = 5 * time.Second

// A FrontProxy speaks for certificate users.
type FrontProxy struct {
	certificate func() *tls.Certificate
	file        string
	log         *slog.Logger

	settings  atomic.Pointer[Settings]
	confirmed atomic.Pointer[time.Time]
	trust     atomic.Pointer[trust]
}

type trust struct {
	settings    *Settings
	certificate *tls.Certificate
	checked     time.Time
	err         error
}

// New returns a front proxy that starts from the settings saved in dataDir.
// certificate is nil in tokens-only mode, where headers are only stripped.
func New(certificate func() *tls.Certificate, dataDir string, log *slog.Logger) *FrontProxy {
	f := &FrontProxy{certificate: certificate, file: settingsFile(dataDir), log: log}
	f.restore()
	return f
}

// Current reports whether an apiserver has lately confirmed the settings.
func (f *FrontProxy) Current() bool {
	confirmed := f.confirmed.Load()
	return confirmed != nil && time.Since(*confirmed) < confirmationLifetime
}

// Check reports why who cannot be asserted at present.
func (f *FrontProxy) Check(who *user.DefaultInfo) error {
	return f.check(f.settings.Load(), who)
}

// Strip removes every identity header.
func (f *FrontProxy) Strip(header http.Header) {
	settings := f.settings.Load()
	if settings == nil {
		settings = &Settings{}
	}
	settings.strip(header)
}

// Assert makes header name who and nobody else.
func (f *FrontProxy) Assert(header http.Header, who *user.DefaultInfo) error {
	current := f.Current()
	settings := f.settings.Load()
	if err := f.check(settings, who); err != nil {
		return err
	}
	if !current {
		stripUnfamiliar(header)
	}
	settings.strip(header)
	settings.assert(header, who)
	return nil
}

func (f *FrontProxy) check(settings *Settings, who *user.DefaultInfo) error {
	if settings == nil {
		return ErrUnknown
	}
	certificate := f.certificate()
	known := f.trust.Load()
	if known == nil || known.settings != settings || known.certificate != certificate || time.Since(known.checked) > trustLifetime {
		previous := known
		known = &trust{settings, certificate, time.Now(), settings.trusts(certificate)}
		f.trust.Store(known)
		if known.err != nil && (previous == nil || previous.err == nil) {
			f.log.Error("refusing certificate users", "error", known.err)
		}
	}
	if known.err != nil {
		return known.err
	}
	return settings.canCarry(who)
}

// trusts reports why the apiserver would not take certificate for a front
// proxy's. It might then take it for a user's, and every caller would act as
// that user.
func (s *Settings) trusts(certificate *tls.Certificate) error {
	options := x509.VerifyOptions{
		Roots:         x509.NewCertPool(),
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	options.Roots.AppendCertsFromPEM([]byte(s.ClientCA))
	for _, der := range certificate.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(der); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	if _, err := certificate.Leaf.Verify(options); err != nil {
		return fmt.Errorf("the apiserver's --requestheader-client-ca-file does not trust seawall's --proxy-client-cert-file: %w", err)
	}
	if name := certificate.Leaf.Subject.CommonName; len(s.AllowedNames) > 0 && !slices.Contains(s.AllowedNames, name) {
		return fmt.Errorf("the apiserver's --requestheader-allowed-names lacks %q, the name in seawall's --proxy-client-cert-file", name)
	}
	return nil
}

// Refusal answers a caller whose identity failed Check or Assert with err.
func Refusal(err error) *status.Refusal {
	refusal := status.Unavailable("front-proxy", "seawall cannot forward certificate users: "+err.Error())
	if !errors.Is(err, ErrUnknown) {
		refusal.RetryAfter = 0 // it takes a person to mend
	}
	return refusal
}
