package pki

import (
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestACertificateIsKeptForHalfItsLifeAndIsAlwaysValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "keys")
		if err := Create(dir); err != nil {
			t.Fatal(err)
		}
		keys, err := Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		source := keys.Authority.Renewing(func() Identity { return Identity{Lifetime: 10 * time.Hour} }).Certificate
		var last *tls.Certificate
		for _, step := range []struct {
			wait   time.Duration
			renews bool
		}{{0, true}, {4 * time.Hour, false}, {time.Hour, true}, {1000 * time.Hour, true}} {
			time.Sleep(step.wait)
			current, err := source()
			if err != nil {
				t.Fatal(err)
			}
			if renewed := current != last; renewed != step.renews {
				t.Errorf("after %s more, renewed is %v", step.wait, renewed)
			}
			last = current
			for usage, want := range map[x509.ExtKeyUsage]bool{x509.ExtKeyUsageClientAuth: true, x509.ExtKeyUsageServerAuth: false} {
				if _, err := current.Leaf.Verify(x509.VerifyOptions{Roots: keys.Authority.Pool(), KeyUsages: []x509.ExtKeyUsage{usage}}); (err == nil) != want {
					t.Errorf("usage %v: %v", usage, err)
				}
			}
		}
		if isFresh(last.Leaf, time.Now().Add(-time.Hour)) {
			t.Error("a certificate is kept after the clock was set back to before it")
		}
	})
}
