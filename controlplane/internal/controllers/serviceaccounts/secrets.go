package serviceaccounts

import (
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

type tokenSecrets struct {
	state    *cache.State
	accounts Accounts
	issuer   *accounts.Issuer
	caPEM    []byte
	log      *slog.Logger
}

// ForSecrets returns the controller of Secrets of the type kubernetes.io/service-account-token.
func ForSecrets(state *cache.State, accounts Accounts, issuer *accounts.Issuer, caPEM []byte, log *slog.Logger) reconcile.Controller {
	return tokenSecrets{state: state, accounts: accounts, issuer: issuer, caPEM: caPEM, log: log}
}

func (t tokenSecrets) Watch(enqueue func(cache.Key)) {
	t.state.Secrets.Subscribe(func(_, now *v1.Secret) {
		if now != nil && now.Type == v1.SecretTypeServiceAccountToken {
			enqueue(cache.KeyOf(now))
		}
	})
	t.accounts.Subscribe(func(old, now *v1.ServiceAccount) {
		account := cache.Either(old, now)
		for _, secret := range t.state.Secrets.InNamespace(account.Namespace) {
			if secret.Annotations[v1.ServiceAccountNameKey] == account.Name {
				enqueue(cache.KeyOf(secret))
			}
		}
	})
}

func (t tokenSecrets) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	secret := t.state.Secrets.Get(key)
	if secret == nil || secret.Type != v1.SecretTypeServiceAccountToken || secret.DeletionTimestamp != nil {
		return reconcile.Plan{}
	}
	named := accounts.Named(key.Namespace, secret.Annotations[v1.ServiceAccountNameKey])
	account := t.accounts.Get(cache.KeyOf(named))
	// Only a token of this cluster's is deleted with its account. Any other is the user's data.
	if uid, isOurs := t.issuer.AccountOf(string(secret.Data[v1.ServiceAccountTokenKey])); isOurs && (account == nil || account.UID != uid) {
		named.UID = uid
		return reconcile.Do(reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: named}).
			Then(reconcile.Write{Verb: reconcile.Delete, Object: secret, Deletion: reconcile.Deletion{IfUnchanged: true}})
	}
	if len(secret.Data[v1.ServiceAccountTokenKey]) > 0 {
		return reconcile.Plan{}
	}
	if account == nil {
		message := "it gets no token until the ServiceAccount " + named.Name + " exists"
		return reconcile.Do(reconcile.Write{
			Verb: reconcile.ConfirmAbsent, Object: named, Event: &reconcile.Event{About: secret, Warning: true, Reason: "MissingServiceAccount", Message: message},
		})
	}
	token, err := t.issuer.ForSecret(account, secret)
	if err != nil {
		t.log.Error("cannot fill a Secret with a token", "secret", key.String(), "error", err)
		return reconcile.Plan{}
	}
	filled := secret.DeepCopy()
	filled.Annotations[v1.ServiceAccountUIDKey] = string(account.UID)
	if filled.Data == nil {
		filled.Data = map[string][]byte{}
	}
	filled.Data[v1.ServiceAccountTokenKey] = []byte(token)
	filled.Data[v1.ServiceAccountRootCAKey] = t.caPEM
	filled.Data[v1.ServiceAccountNamespaceKey] = []byte(key.Namespace)
	return reconcile.Do(reconcile.Write{Verb: reconcile.Update, Object: filled})
}
