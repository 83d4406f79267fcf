// Package sessions ends the watches, logs, shells and tunnels of a caller who has lost its credential or its right.
// Kubernetes checks both only when such a request begins.
package sessions

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/backoff"
	"berth/internal/mailbox"
)

const (
	// recheckEvery bounds how long a change through another server goes unnoticed.
	recheckEvery = 5 * time.Second
	// minPause keeps a burst of changes from checking every session for each.
	minPause     = 200 * time.Millisecond
	checkTimeout = 2 * time.Second
)

// Sessions are one server's open ones.
type Sessions struct {
	changed mailbox.Signal
	mu      sync.Mutex
	open    map[*session]bool
	// checking is set while a goroutine checks them, which is only while there are any.
	checking bool
}

type session struct {
	revoked func() bool
	end     func()
}

// New returns none.
func New() *Sessions { return &Sessions{changed: mailbox.NewSignal(), open: map[*session]bool{}} }

// Recheck has every session checked soon. It never blocks.
func (s *Sessions) Recheck() { s.changed.Notify() }

type (
	connectionKey struct{}
	originalKey   struct{}
)

// WithConnection is for an http.Server's ConnContext.
func WithConnection(ctx context.Context, connection net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, connection)
}

// KeepCredentials goes before authentication, which removes them from a request.
func KeepCredentials(next http.Handler, isLongRunning request.LongRunningRequestCheck) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, _ := request.RequestInfoFrom(r.Context()); isLongRunning(r, info) {
			r = r.WithContext(context.WithValue(r.Context(), originalKey{}, r.Clone(r.Context())))
		}
		next.ServeHTTP(w, r)
	})
}

// Track goes after authentication. authorize is the filters for impersonation and authorization, around a handler that does nothing.
func (s *Sessions) Track(next http.Handler, authenticate authenticator.Request, authorize http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		original, isLongRunning := r.Context().Value(originalKey{}).(*http.Request)
		caller, _ := request.UserFrom(r.Context())
		if !isLongRunning || !needsChecks(caller) {
			next.ServeHTTP(w, r)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		opened := &session{
			revoked: func() bool { return isRevoked(original, caller, authenticate, authorize) },
			end: func() {
				cancel()
				// A connection that has been upgraded heeds no context.
				if r.Header.Get("Upgrade") != "" {
					_ = ctx.Value(connectionKey{}).(net.Conn).Close()
				}
			},
		}
		s.add(opened)
		defer s.remove(opened)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// needsChecks is false for a node, whose watch is checked before each event, and for the server's own clients, which cannot lose their rights.
func needsChecks(caller user.Info) bool {
	if who := authn.CallerOf(caller); !who.Admin {
		return who.Node == ""
	}
	return caller.GetName() != user.APIServerUser
}

// isRevoked takes only a definite answer, so that an outage of etcd ends no shell.
func isRevoked(original *http.Request, caller user.Info, authenticate authenticator.Request, authorize http.Handler) bool {
	// A new context keeps these checks out of the request's audit record.
	ctx, cancel := context.WithTimeout(authn.ShareVerification(context.Background(), original.Context()), checkTimeout)
	defer cancel()
	if _, _, err := authenticate.AuthenticateRequest(original.Clone(ctx)); errors.Is(err, authn.ErrRevoked) {
		return true
	}
	info, _ := request.RequestInfoFrom(original.Context())
	answer := httptest.NewRecorder()
	authorize.ServeHTTP(answer, original.Clone(request.WithUser(request.WithRequestInfo(ctx, info), caller)))
	return answer.Code == http.StatusForbidden
}

func (s *Sessions) add(opened *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[opened] = true
	if !s.checking {
		s.checking = true
		go s.check()
	}
}

func (s *Sessions) remove(closed *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, closed)
}

func (s *Sessions) check() {
	for {
		select {
		case <-s.changed:
		case <-time.After(recheckEvery):
		}
		open := s.list()
		if len(open) == 0 {
			return
		}
		for _, session := range open {
			if session.revoked() {
				session.end()
			}
		}
		// Its context never ends.
		_ = backoff.Wait(context.Background(), minPause)
	}
}

// list also notes that the checks end, if there is nothing to check.
func (s *Sessions) list() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checking = len(s.open) > 0
	return slices.Collect(maps.Keys(s.open))
}
