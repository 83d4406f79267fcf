package authn

import (
	"context"
	"crypto/x509"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
)

// verified is a certificate whose signature has been checked. Only its period of validity has to be checked again.
type verified struct {
	certificate *x509.Certificate
	caller      user.DefaultInfo
	from, until time.Time
}

func (p *verified) validFor(certificate *x509.Certificate, now time.Time) bool {
	return p != nil && p.certificate == certificate && !now.Before(p.from) && !now.After(p.until)
}

type cacheKey struct{}

// CacheVerification is an http.Server's ConnContext. It spares a connection's later requests the check of a signature.
func CacheVerification(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, cacheKey{}, &atomic.Pointer[verified]{})
}

// ShareVerification gives another context the cache of a request's connection.
func ShareVerification(ctx, request context.Context) context.Context {
	return context.WithValue(ctx, cacheKey{}, cacheOf(request))
}

func cacheOf(ctx context.Context) *atomic.Pointer[verified] {
	if cached, found := ctx.Value(cacheKey{}).(*atomic.Pointer[verified]); found {
		return cached
	}
	return &atomic.Pointer[verified]{}
}

func newVerified(chain []*x509.Certificate, caller user.DefaultInfo) *verified {
	p := &verified{certificate: chain[0], caller: caller, from: chain[0].NotBefore, until: chain[0].NotAfter}
	for _, signer := range chain[1:] {
		if signer.NotAfter.Before(p.until) {
			p.until = signer.NotAfter
		}
	}
	return p
}
