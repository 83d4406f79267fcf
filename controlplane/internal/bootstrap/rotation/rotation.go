// Package rotation replaces the key for Secrets, the key for tokens or the administrator's credential, on all servers.
//
// The keys go from server to server and never into etcd, whose snapshots they protect. A new key first reaches every server,
// and only then does any write with it. Each step can be repeated.
package rotation

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/storage/peers"
)

// Target is what a rotation replaces.
type Target string

// The targets, by their names on the command line.
const (
	Secrets Target = "secrets"
	Tokens  Target = "tokens"
	Admin   Target = "admin"
)

// Request asks for one rotation.
type Request struct {
	Target Target `json:"target"`
	// Overlap is how long the tokens of earlier keys go on working.
	Overlap time.Duration `json:"overlap"`
}

// Result tells of one.
type Result struct {
	// Secrets is how many were encrypted again.
	Secrets int `json:"secrets"`
}

// Rotator is one server's.
type Rotator struct {
	Keys  *pki.Keyring
	Peers *peers.Peers
	// Send gives rotations to another server, whose Receive gets them.
	Send func(ctx context.Context, url string, rotations pki.Rotations) error
	// Changed is called when this server has taken some in.
	Changed          func() error
	ReencryptSecrets func(context.Context) (int, error)

	mu sync.Mutex
}

// Receive puts rotations into effect on this server.
func (r *Rotator) Receive(rotations pki.Rotations) error {
	if err := r.Keys.Add(rotations); err != nil {
		return err
	}
	return r.Changed()
}

// Rotate puts no new key to use until every server has answered.
func (r *Rotator) Rotate(ctx context.Context, request Request) (result Result, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	urls, err := r.Peers.URLs(ctx)
	if err != nil {
		return result, err
	}
	present := r.Keys.Keys().Rotations
	var staged, final pki.Rotations
	key := pki.NewKey()
	switch request.Target {
	case Secrets:
		staged.Secrets = []pki.Key{key}
		key.Rank = pki.TopRank(present.Secrets) + 1
		final.Secrets = []pki.Key{key}
	case Tokens:
		staged.Tokens = []pki.Key{key}
		key.Rank = pki.TopRank(present.Tokens) + 1
		key.EarlierEnd = time.Now().Add(request.Overlap).UTC()
		final.Tokens = []pki.Key{key}
	case Admin:
		final.Admin = present.Admin + 1
	default:
		return result, apierrors.NewBadRequest(fmt.Sprintf("there is no key %q; name secrets, tokens or admin", request.Target))
	}
	for _, step := range []pki.Rotations{staged, final} {
		if err := r.spread(ctx, urls[1:], present.Merge(step)); err != nil {
			return result, err
		}
	}
	if err := r.Peers.RecordRotations(ctx, r.Keys.Keys().Rotations.Count()); err != nil {
		return result, err
	}
	if request.Target == Secrets {
		result.Secrets, err = r.ReencryptSecrets(ctx)
	}
	return result, err
}

// spread begins with this server, so that it is never behind another, which would refuse its certificate.
func (r *Rotator) spread(ctx context.Context, others []string, rotations pki.Rotations) error {
	if err := r.Receive(rotations); err != nil {
		return err
	}
	for _, url := range others {
		if err := r.Send(ctx, url, rotations); err != nil {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("the server %s has not taken the keys: %v; start or upgrade it, or if it is gone for good, "+
				"run etcdctl del %s; then rotate again", url, err, peers.KeyOf(url)))
		}
	}
	return nil
}
