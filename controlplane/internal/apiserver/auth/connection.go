package auth

import (
	"context"
	"crypto/x509"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
)

// proof is a certificate whose signature has been checked. All that can change about it is whether its time has come, or is over.
type proof struct {
	certificate *x509.Certificate
	caller      user.DefaultInfo
	from, until time.Time
}

func (p *proof) holdsFor(certificate *x509.Certificate, now time.Time) bool {
	return p != nil && p.certificate == certificate && !now.Before(p.from) && !now.After(p.until)
}

type proofKey struct{}

// RememberProof is an http.Server's ConnContext. It spares a connection's later requests the check of a signature.
func RememberProof(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, proofKey{}, &atomic.Pointer[proof]{})
}

func proofOf(ctx context.Context) *atomic.Pointer[proof] {
	if kept, remembers := ctx.Value(proofKey{}).(*atomic.Pointer[proof]); remembers {
		return kept
	}
	return &atomic.Pointer[proof]{}
}

func newProof(chain []*x509.Certificate, caller user.DefaultInfo) *proof {
	p := &proof{certificate: chain[0], caller: caller, from: chain[0].NotBefore, until: chain[0].NotAfter}
	for _, signer := range chain[1:] {
		if signer.NotAfter.Before(p.until) {
			p.until = signer.NotAfter
		}
	}
	return p
}
