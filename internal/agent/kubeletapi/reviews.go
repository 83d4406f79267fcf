package kubeletapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

const (
	// grantLife is how long a caller keeps a right that has been taken away. A refusal is forgotten sooner, so that a new role soon works.
	grantLife   = 2 * time.Minute
	refusalLife = 5 * time.Second
	maxAnswers  = 256
)

var (
	errCannotAsk = errors.New("cannot ask the API server about the caller")
	errBadToken  = errors.New("the API server does not accept the bearer token")
)

// reviewer asks the API server about callers, and remembers its answers for a while.
type reviewer struct {
	reviewToken  func(context.Context, *authenticationv1.TokenReview) (*authenticationv1.TokenReview, error)
	reviewAccess func(context.Context, *authorizationv1.SubjectAccessReview) (*authorizationv1.SubjectAccessReview, error)

	tokens, permissions answers
}

func (r *reviewer) userOf(ctx context.Context, token string) (authenticationv1.UserInfo, error) {
	known, found := r.tokens.get(token)
	if !found {
		review, err := r.reviewToken(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}})
		if err != nil {
			return known.user, cannotAsk(err)
		}
		known = answer{granted: review.Status.Authenticated, user: review.Status.User}
		r.tokens.put(token, known)
	}
	if !known.granted {
		return authenticationv1.UserInfo{}, errBadToken
	}
	return known.user, nil
}

// allows remembers only reads. Each command in a container is asked about anew.
func (r *reviewer) allows(ctx context.Context, user authenticationv1.UserInfo, permission authorizationv1.ResourceAttributes) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{}, ResourceAttributes: &permission,
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	// Its encoding has the keys in order.
	question, err := spec.Marshal()
	if err != nil {
		return false, cannotAsk(err)
	}
	if known, found := r.permissions.get(string(question)); found {
		return known.granted, nil
	}
	review, err := r.reviewAccess(ctx, &authorizationv1.SubjectAccessReview{Spec: spec})
	if err != nil {
		return false, cannotAsk(err)
	}
	if permission.Verb == "get" {
		r.permissions.put(string(question), answer{granted: review.Status.Allowed})
	}
	return review.Status.Allowed, nil
}

func cannotAsk(err error) error {
	return fmt.Errorf("%w: %w", errCannotAsk, err)
}

type answer struct {
	granted bool
	user    authenticationv1.UserInfo
	expires time.Time
}

// answers are filed under a hash of their question, so that no token stays in memory.
type answers struct {
	mu     sync.Mutex
	byHash map[[sha256.Size]byte]answer
}

func (a *answers) get(question string) (_ answer, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	known := a.byHash[sha256.Sum256([]byte(question))]
	return known, time.Now().Before(known.expires)
}

// put never drops a grant for a refusal, so that made-up tokens cost the real callers nothing.
func (a *answers) put(question string, known answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	known.expires = now.Add(refusalLife)
	if known.granted {
		known.expires = now.Add(grantLife)
	}
	full := len(a.byHash) >= maxAnswers
	maps.DeleteFunc(a.byHash, func(_ [sha256.Size]byte, old answer) bool { return !now.Before(old.expires) || full && !old.granted })
	if a.byHash == nil {
		a.byHash = map[[sha256.Size]byte]answer{}
	}
	if len(a.byHash) < maxAnswers {
		a.byHash[sha256.Sum256([]byte(question))] = known
	}
}
