package frontproxy

import (
	"crypto/tls"
	"log/slog"
	"time"
)

// Fixed returns a front proxy for a short trial. It has the settings in the
// ConfigMap's data, touches no file, and is not to Learn or Follow.
func Fixed(certificate *tls.Certificate, data map[string]string) (*FrontProxy, error) {
	settings, err := decodeSettings(data)
	if err != nil {
		return nil, err
	}
	f := &FrontProxy{certificate: func() *tls.Certificate { return certificate }, log: slog.New(slog.DiscardHandler)}
	f.settings.Store(settings)
	f.confirmed.Store(new(time.Now()))
	return f, nil
}

// Settings returns nil while they are unknown. They are read only.
func (f *FrontProxy) Settings() *Settings { return f.settings.Load() }
