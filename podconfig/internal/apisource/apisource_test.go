package apisource

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestARefusalIsLoggedOnceEvenAfterAnOutage(t *testing.T) {
	for _, refusal := range []error{apierrors.NewUnauthorized("who is that"), &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}} {
		var log strings.Builder
		source := New(Options{}, "node", t.TempDir(), slog.New(slog.NewTextHandler(&log, nil)), nil)
		for _, err := range []error{syscall.ECONNREFUSED, syscall.ETIMEDOUT, refusal, refusal} {
			source.failed(fmt.Errorf("listing: %w", err))
		}
		if lines := log.String(); strings.Count(lines, "\n") != 2 || !strings.Contains(lines, refusal.Error()) {
			t.Errorf("the log should have the outage and %q, and has:\n%s", refusal, lines)
		}
	}
}
