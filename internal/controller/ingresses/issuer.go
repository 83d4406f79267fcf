package ingresses

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/apifield"
	"berth/internal/backoff"
	"berth/internal/controller/cache"
	"berth/internal/controller/ingresses/acme"
	"berth/internal/mailbox"
)

const (
	// issuerLabel marks the Secrets that Berth may overwrite, with a hash of the server that issued them.
	issuerLabel = "io.berth.acme-issuer"
	accountName = "berth-acme-account"
	// orderTimeout is for one certificate, which the others wait for.
	orderTimeout = 3 * time.Minute
	// longestSleep bounds the error of a timer on a machine that was suspended, or whose clock was set.
	longestSleep = time.Hour
)

// Config says where certificates come from, and where they go.
type Config struct {
	ACME acme.Settings
	// SaveSecret creates one that has no resource version, and updates any other. The state must come to show it.
	SaveSecret func(context.Context, *v1.Secret) error
}

func isIssued(secret *v1.Secret) bool { return secret.Labels[issuerLabel] != "" }

// order is a certificate that Ingresses ask for.
type order struct {
	names []string
	// askers differs once one of those Ingresses has been edited.
	askers string
	// due is zero for a certificate that is missing.
	due time.Time
	// answered means that the nodes at the addresses have been told to answer the challenges.
	answered  bool
	addresses []networkingv1.IngressLoadBalancerIngress
}

// attempt is what has been tried for an order.
type attempt struct {
	// of are the order's names and askers. A change of those ends the back-off.
	of        string
	failures  int
	failure   string
	notBefore time.Time
	// issuedAt is the time of the last success, and inARow counts those within a day of each other.
	issuedAt time.Time
	inARow   int
	// unsaved has been issued, and is not asked for again because it could not be stored.
	unsaved map[string][]byte
}

// issuer gets the certificates that the controller wants, one at a time.
type issuer struct {
	Config
	id    string
	state *cache.State
	log   *slog.Logger
	// changed tells the controller that progress has.
	changed func()
	wanted  mailbox.Signal

	mu       sync.Mutex
	orders   map[cache.Key]*order
	attempts map[cache.Key]attempt
	account  *acme.Account
}

func newIssuer(config Config, state *cache.State, log *slog.Logger) *issuer {
	id := fmt.Sprintf("%.6x", sha256.Sum256([]byte(config.ACME.Directory)))
	return &issuer{Config: config, id: id, state: state, log: log, wanted: mailbox.NewSignal(), attempts: map[cache.Key]attempt{}}
}

func (o *order) identity() string { return fmt.Sprint(o.names, o.askers) }

func (i *issuer) want(orders map[cache.Key]*order) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.orders = orders
	maps.DeleteFunc(i.attempts, func(key cache.Key, tried attempt) bool {
		return orders[key] == nil || orders[key].identity() != tried.of
	})
	i.wanted.Notify()
}

// progress has the thumbprint of the account's key, once there is one, and why the last attempt has failed.
func (i *issuer) progress(key cache.Key) (account, failure string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.account == nil {
		// A new leader must not take the account from the nodes for a moment.
		i.account, _ = i.storedAccount()
	}
	if i.account != nil {
		account = i.account.Thumbprint
	}
	return account, i.attempts[key].failure
}

// storedAccount is nil if there is none.
func (i *issuer) storedAccount() (*acme.Account, error) {
	secret := i.state.Secrets.Get(cache.Key{Namespace: metav1.NamespaceSystem, Name: accountName})
	if secret == nil {
		return nil, nil
	}
	account, err := acme.ParseAccount(secret.Data[v1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s is damaged; delete it: %w", secret.Namespace, secret.Name, err)
	}
	return account, nil
}

// next is the order whose turn comes first, or nil.
func (i *issuer) next() (key cache.Key, first *order, at time.Time) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for candidate, o := range i.orders {
		turn := slices.MaxFunc([]time.Time{o.due, i.attempts[candidate].notBefore}, time.Time.Compare)
		if (o.answered || i.account == nil) && (first == nil || turn.Before(at)) {
			key, first, at = candidate, o, turn
		}
	}
	return key, first, at
}

func (i *issuer) run(ctx context.Context) {
	for ctx.Err() == nil {
		key, o, at := i.next()
		if o != nil && !at.After(time.Now()) {
			i.try(ctx, key, o)
			i.changed()
			continue
		}
		var alarm <-chan time.Time
		if o != nil {
			alarm = time.After(min(time.Until(at), longestSleep))
		}
		select {
		case <-ctx.Done():
		case <-i.wanted:
		case <-alarm:
		}
	}
}

func (i *issuer) try(ctx context.Context, key cache.Key, o *order) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	i.mu.Lock()
	account, tried := i.account, i.attempts[key]
	i.mu.Unlock()
	var err error
	if account == nil {
		// The order comes up again once the nodes know the account.
		account, err = i.createAccount(ctx)
	} else {
		err = i.fulfil(ctx, account, key, o, &tried)
	}
	tried.of = o.identity()
	if err != nil {
		tried.failures++
		tried.failure = err.Error()
		tried.notBefore = time.Now().Add(retryAfter(err).Delay(tried.failures))
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if account != nil {
		i.account = account
	}
	i.attempts[key] = tried
}

// retryAfter stays within Let's Encrypt's five failed challenges an hour. A server that was not reached has counted nothing.
func retryAfter(err error) backoff.Policy {
	if acme.IsRefusal(err) {
		return backoff.Policy{Start: 2 * time.Minute, Max: time.Hour}
	}
	return backoff.Policy{Start: 2 * time.Second, Max: 15 * time.Minute}
}

func (i *issuer) createAccount(ctx context.Context) (*acme.Account, error) {
	if account, err := i.storedAccount(); account != nil || err != nil {
		return account, err
	}
	key, err := acme.NewKey()
	if err != nil {
		return nil, err
	}
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: accountName}, Data: map[string][]byte{v1.TLSPrivateKeyKey: key}}
	if err := i.SaveSecret(ctx, secret); err != nil {
		return nil, fmt.Errorf("storing the ACME account's key: %w", err)
	}
	return acme.ParseAccount(key)
}

func (i *issuer) fulfil(ctx context.Context, account *acme.Account, key cache.Key, o *order, tried *attempt) error {
	if tried.unsaved == nil {
		account.AwaitAnswers(ctx, o.names, apifield.Strings(o.addresses, func(a networkingv1.IngressLoadBalancerIngress) string { return a.IP }))
		chain, privateKey, err := account.Obtain(ctx, i.ACME, o.names)
		if err != nil {
			return err
		}
		tried.unsaved = map[string][]byte{v1.TLSCertKey: chain, v1.TLSPrivateKeyKey: privateKey}
	}
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Type: v1.SecretTypeTLS, Data: tried.unsaved}
	if old := i.state.Secrets.Get(key); old != nil && isIssued(old) {
		secret.ObjectMeta = *old.ObjectMeta.DeepCopy()
	}
	metav1.SetMetaDataLabel(&secret.ObjectMeta, issuerLabel, i.id)
	if err := i.SaveSecret(ctx, secret); err != nil {
		return fmt.Errorf("storing the certificate: %w", err)
	}
	i.log.Info("got a certificate by ACME", "secret", key.String(), "names", o.names)
	tried.noteSuccess(time.Now())
	return nil
}

// noteSuccess leaves the plan time to see the Secret. Certificates that follow each other within a day wait longer and longer,
// so that a wrong clock, or a Secret that keeps being deleted, does not use up the server's limits.
func (a *attempt) noteSuccess(now time.Time) {
	inARow := 1
	if now.Sub(a.issuedAt) < 24*time.Hour {
		inARow += a.inARow
	}
	*a = attempt{issuedAt: now, inARow: inARow, notBefore: now.Add(backoff.Policy{Start: 5 * time.Second, Max: 6 * time.Hour}.Delay(inARow))}
}
