package admin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/tools/clientcmd/api"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/bootstrap/join"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/bootstrap/rotation"
	"berth/controlplane/internal/bootstrap/users"
	"berth/controlplane/internal/storage/etcd"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/trust"
)

const (
	maxRequestSize = 64 << 10
	// maxKeysSize is larger, because the keys of all rotations travel together.
	maxKeysSize     = 1 << 20
	rotationTimeout = 30 * time.Minute
)

// Routes answers callers that have been authorized.
type Routes struct {
	Peers  *peers.Peers
	Ranges trust.Ranges
	// Port is the one on which this server listens.
	Port    uint16
	Issuer  join.Issuer
	Tokens  join.Tokens
	Etcd    clientv3.Maintenance
	Users   users.Users
	Rotator *rotation.Rotator
	// UserDeleted has the open sessions checked.
	UserDeleted func()
}

// Handler serves all below /berth/.
func (routes Routes) Handler() http.Handler {
	mux := http.NewServeMux()
	bindings := routes.Issuer.NameBindings
	mux.Handle("POST "+trust.CertificatesPath, answer(routes.issue))
	mux.Handle("GET "+trust.RangesPath, answer(routes.network))
	mux.Handle("POST "+tokensPath, answer(routes.invite))
	mux.Handle("GET "+tokensPath, answer(func(r *http.Request) ([]join.Token, error) { return routes.Tokens.List(r.Context()) }))
	mux.Handle("DELETE "+tokensPath+"/{id}", answer(func(r *http.Request) (struct{}, error) {
		return struct{}{}, routes.Tokens.Delete(r.Context(), r.PathValue("id"))
	}))
	mux.Handle("GET "+bindingsPath, answer(func(r *http.Request) ([]join.NameBinding, error) { return bindings.List(r.Context()) }))
	mux.Handle("DELETE "+bindingsPath+"/{node}", answer(func(r *http.Request) (struct{}, error) {
		return struct{}{}, bindings.Delete(r.Context(), r.PathValue("node"))
	}))
	mux.Handle("POST "+usersPath, answer(routes.createUser))
	mux.Handle("GET "+usersPath, answer(func(r *http.Request) ([]users.User, error) { return routes.Users.List(r.Context()) }))
	mux.Handle("DELETE "+usersPath+"/{name}", answer(func(r *http.Request) (struct{}, error) {
		defer routes.UserDeleted()
		return struct{}{}, routes.Users.Delete(r.Context(), r.PathValue("name"))
	}))
	mux.Handle("POST "+RotationsPath, answer(routes.rotate))
	mux.Handle("PUT "+keysPath, answer(routes.receiveKeys))
	mux.HandleFunc("GET "+SnapshotPath, routes.snapshot)
	return mux
}

func (routes Routes) network(r *http.Request) (trust.Network, error) {
	encrypts, err := routes.Peers.WireGuard(r.Context())
	if err != nil || !encrypts {
		return trust.Network{Ranges: routes.Ranges}, err
	}
	// A node can do without its public address.
	caller, _ := netip.ParseAddrPort(r.RemoteAddr)
	return trust.Network{Ranges: routes.Ranges, WireGuard: true, ServerPort: routes.Port, Caller: caller.Addr().Unmap()}, nil
}

func (routes Routes) issue(r *http.Request) (trust.Response, error) {
	wanted, err := decode[trust.Request](r, maxRequestSize)
	if err != nil {
		return trust.Response{}, err
	}
	user, _ := request.UserFrom(r.Context())
	return routes.Issuer.Issue(r.Context(), authn.CallerOf(user), wanted)
}

func (routes Routes) invite(r *http.Request) (Invitation, error) {
	wanted, err := decode[tokenRequest](r, maxRequestSize)
	if err != nil {
		return Invitation{}, err
	}
	if wanted.Lifetime <= 0 {
		return Invitation{}, apierrors.NewBadRequest("a token's lifetime must be positive")
	}
	urls, err := routes.Peers.URLs(r.Context())
	if err != nil {
		return Invitation{}, err
	}
	token, err := routes.Tokens.Create(r.Context(), wanted.Lifetime)
	return Invitation{URLs: urls, Token: token, CAHash: trust.Hash(routes.Issuer.Authority.Certificate)}, err
}

func (routes Routes) createUser(r *http.Request) (Login, error) {
	wanted, err := decode[users.User](r, maxRequestSize)
	if err != nil {
		return Login{}, err
	}
	urls, err := routes.Peers.URLs(r.Context())
	if err != nil {
		return Login{}, err
	}
	audit.AddAuditAnnotations(r.Context(), "berth.io/user", wanted.Name, "berth.io/role", wanted.Role, "berth.io/namespace", wanted.Namespace)
	token, warnings, err := routes.Users.Create(r.Context(), wanted)
	if err != nil {
		return Login{}, err
	}
	kubeconfig, err := routes.Issuer.Authority.Kubeconfig(urls[0], wanted.Name, wanted.Namespace, &api.AuthInfo{Token: token})
	return Login{Kubeconfig: string(kubeconfig), Warnings: warnings}, err
}

func (routes Routes) rotate(r *http.Request) (rotation.Result, error) {
	wanted, err := decode[rotation.Request](r, maxRequestSize)
	if err != nil {
		return rotation.Result{}, err
	}
	audit.AddAuditAnnotation(r.Context(), "berth.io/rotated-key", string(wanted.Target))
	// It must outlast its caller, whose own credential may be the one that is replaced.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), rotationTimeout)
	defer cancel()
	return routes.Rotator.Rotate(ctx, wanted)
}

func (routes Routes) receiveKeys(r *http.Request) (struct{}, error) {
	rotations, err := decode[pki.Rotations](r, maxKeysSize)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, routes.Rotator.Receive(rotations)
}

func (routes Routes) snapshot(w http.ResponseWriter, r *http.Request) {
	snapshot, err := etcd.Snapshot(r.Context(), routes.Etcd)
	if err != nil {
		refuse(w, err)
		return
	}
	defer func() { _ = snapshot.Close() }()
	w.Header().Set("Content-Type", "application/octet-stream")
	// A snapshot ends with its checksum, by which the client finds one that was cut short.
	_, _ = io.Copy(w, snapshot)
}

func decode[T any](r *http.Request, limit int64) (body T, err error) {
	if err := json.NewDecoder(io.LimitReader(r.Body, limit)).Decode(&body); err != nil {
		return body, apierrors.NewBadRequest("the body is not the expected JSON: " + err.Error())
	}
	return body, nil
}

func answer[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := handle(r); err != nil {
			refuse(w, err)
		} else {
			responsewriters.WriteRawJSON(http.StatusOK, body, w)
		}
	}
}

func refuse(w http.ResponseWriter, err error) {
	status := responsewriters.ErrorToAPIStatus(err)
	responsewriters.WriteRawJSON(int(status.Code), status, w)
}
