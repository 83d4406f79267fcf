// Package users keeps the people whom an administrator has given a kubeconfig. Each has a bearer token, which unlike a certificate can be revoked.
package users

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/storage/etcd"
)

// A token is this prefix, a secret, "_" and the encoded name.
const tokenPrefix = "berth_user_"

// User is what an administrator may see of one.
type User struct {
	Name string `json:"name"`
	// Role and Namespace are those that the user was made with. Bindings decide what it may do.
	Role      string    `json:"role"`
	Namespace string    `json:"namespace,omitempty"`
	Expires   time.Time `json:"expires"`
}

// record is a stored format.
type record struct {
	User
	// Hash needs no salt or stretching, as the secret has 128 random bits.
	Hash []byte `json:"hash"`
}

// Users are those of a cluster.
type Users struct {
	records  etcd.Records[record]
	bindings Bindings
}

// New returns those in a store.
func New(kv clientv3.KV, bindings Bindings) Users {
	return Users{records: etcd.Records[record]{KV: kv, Prefix: "/berth/users/"}, bindings: bindings}
}

func resource() schema.GroupResource { return schema.GroupResource{Resource: "user"} }

// Create returns the token, which cannot be shown again, and what the administrator should know of the role.
func (u Users) Create(ctx context.Context, wanted User) (token string, warnings []string, err error) {
	if !regexp.MustCompile(`^[\pL\pN][\pL\pN._@+-]{0,127}$`).MatchString(wanted.Name) {
		return "", nil, apierrors.NewBadRequest(fmt.Sprintf("%q is no user name; use up to 128 letters, digits and . _ @ + -, as in jane@example.com", wanted.Name))
	}
	binding, warnings, err := u.bindings.plan(ctx, wanted)
	if err != nil {
		return "", nil, err
	}
	token = tokenPrefix + rand.Text() + "_" + base64.RawURLEncoding.EncodeToString([]byte(wanted.Name))
	hash := sha256.Sum256([]byte(token))
	saved, err := u.records.Put(ctx, wanted.Name, record{wanted, hash[:]}, 0)
	if err != nil {
		return "", nil, err
	}
	if !saved {
		return "", nil, apierrors.NewConflict(resource(), wanted.Name, errors.New("the name is taken; for a new kubeconfig, delete the user first"))
	}
	if err := u.bindings.put(ctx, wanted, binding); err != nil {
		_, undoErr := u.records.Delete(ctx, wanted.Name)
		return "", nil, errors.Join(err, undoErr)
	}
	return token, warnings, nil
}

// List also has those that have expired.
func (u Users) List(ctx context.Context) ([]User, error) {
	records, err := u.records.List(ctx)
	users := make([]User, len(records))
	for i, record := range records {
		users[i] = record.User
	}
	return users, err
}

// Delete removes the record last, so that a delete which was cut short can be repeated.
func (u Users) Delete(ctx context.Context, name string) error {
	stored, revision, err := u.records.Get(ctx, name)
	if err != nil {
		return err
	}
	if revision == 0 {
		return apierrors.NewNotFound(resource(), name)
	}
	if err := u.bindings.remove(ctx, stored.User); err != nil {
		return err
	}
	_, err = u.records.Delete(ctx, name)
	return err
}

// AuthenticateToken implements authenticator.Token. It asks etcd each time, so a delete holds on all servers at once.
func (u Users) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	rest, isOurs := strings.CutPrefix(token, tokenPrefix)
	_, encoded, _ := strings.Cut(rest, "_")
	name, err := base64.RawURLEncoding.DecodeString(encoded)
	if !isOurs || err != nil {
		return nil, false, nil
	}
	stored, _, err := u.records.Get(ctx, string(name))
	if err != nil {
		return nil, false, err
	}
	if hash := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(hash[:], stored.Hash) != 1 {
		return nil, false, fmt.Errorf("a user's token is unknown: %w", authn.ErrRevoked)
	}
	if !time.Now().Before(stored.Expires) {
		return nil, false, fmt.Errorf("the time of user %s is up: %w", stored.Name, authn.ErrRevoked)
	}
	return &authenticator.Response{User: &user.DefaultInfo{Name: stored.Name, Groups: []string{user.AllAuthenticated}}}, true, nil
}
