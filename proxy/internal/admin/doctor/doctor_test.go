package doctor

import (
	"context"
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"
)

func TestExpiry(t *testing.T) {
	now := time.Now()
	days := func(from, to int) *x509.Certificate {
		return &x509.Certificate{NotBefore: now.AddDate(0, 0, from), NotAfter: now.AddDate(0, 0, to)}
	}
	for _, tt := range []struct {
		name          string
		certificates  []*x509.Certificate
		chain, bundle Result
	}{
		{"none", nil, Skipped, Skipped},
		{"a month and a day left", []*x509.Certificate{days(-334, 31)}, OK, OK},
		{"under a month left", []*x509.Certificate{days(-336, 29)}, Warning, Warning},
		{"short-lived, with a third left", []*x509.Certificate{days(-2, 1)}, OK, OK},
		{"short-lived, and overdue", []*x509.Certificate{days(-9, 1)}, Warning, Warning},
		{"expired", []*x509.Certificate{days(-9, -1)}, Failed, Failed},
		{"not yet valid", []*x509.Certificate{days(1, 400)}, Failed, Failed},
		{"one of two expired", []*x509.Certificate{days(-1, 400), days(-9, -1)}, Failed, Warning},
	} {
		chain, bundle := chainExpiry("", tt.certificates, now), bundleExpiry("", tt.certificates, now)
		if chain.Result != tt.chain || bundle.Result != tt.bundle {
			t.Errorf("%s: %s as a chain and %s as a bundle, want %s and %s", tt.name, chain.Result, bundle.Result, tt.chain, tt.bundle)
		}
	}
}

func TestStepThatIgnoresItsDeadlineIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, began := make(chan int), time.Now()
		defer close(stuck)
		_, err := withStepTimeout(t.Context(), func(context.Context) (int, error) { return <-stuck, nil })
		if took := time.Since(began); err == nil || took != stepTimeout+stepGrace {
			t.Errorf("got %v after %v, want an error after %v", err, took, stepTimeout+stepGrace)
		}
	})
}
