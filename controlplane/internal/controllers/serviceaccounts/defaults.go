// Package serviceaccounts gives each namespace its default account and the cluster's CA, and fills the Secrets that ask for a token.
package serviceaccounts

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// Accounts is their table.
type Accounts = *cache.Table[*v1.ServiceAccount]

type defaults struct {
	state    *cache.State
	accounts Accounts
	caPEM    []byte
}

// ForDefaults returns the controller whose keys are namespaces.
func ForDefaults(state *cache.State, accounts Accounts, caPEM []byte) reconcile.Controller {
	return defaults{state: state, accounts: accounts, caPEM: caPEM}
}

func (d defaults) Watch(enqueue func(cache.Key)) {
	d.state.Namespaces.Subscribe(func(old, now *v1.Namespace) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	for name, kind := range map[string]cache.Kind{accounts.DefaultName: d.accounts, accounts.RootCAName: d.state.ConfigMaps} {
		kind.Observe(func(old, now cache.Object) {
			if object := cache.Either(old, now); object.GetName() == name {
				enqueue(cache.Key{Name: object.GetNamespace()})
			}
		})
	}
}

func (d defaults) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	if namespace := d.state.Namespaces.Get(key); namespace == nil || namespace.DeletionTimestamp != nil {
		return reconcile.Plan{}
	}
	var writes []reconcile.Write
	if account := accounts.Named(key.Name, accounts.DefaultName); d.accounts.Get(cache.KeyOf(account)) == nil {
		writes = append(writes, reconcile.Write{Verb: reconcile.Create, Object: account})
	}
	rootCA := accounts.RootCA(key.Name, d.caPEM)
	switch stored := d.state.ConfigMaps.Get(cache.KeyOf(rootCA)); {
	case stored == nil:
		writes = append(writes, reconcile.Write{Verb: reconcile.Create, Object: rootCA})
	case stored.Data[cache.DigestKey] != cache.ConfigMapDigest(rootCA):
		stored.ObjectMeta.DeepCopyInto(&rootCA.ObjectMeta)
		writes = append(writes, reconcile.Write{Verb: reconcile.Update, Object: rootCA})
	}
	return reconcile.Do(writes...)
}
