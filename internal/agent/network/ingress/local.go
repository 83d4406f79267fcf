package ingress

import (
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/controller/cache"
)

// FollowState takes the Ingresses from the store of the node's own manifests, which is yet to be filled.
func (r *Routes) FollowState(state *cache.State) {
	read := func() []Served { return servedIn(state) }
	r.setSource(read)
	state.Ingresses.Subscribe(func(_, _ *networkingv1.Ingress) { r.setSource(read) })
	state.Secrets.Subscribe(func(_, _ *v1.Secret) { r.setSource(read) })
}

func servedIn(state *cache.State) (all []Served) {
	for _, ingress := range state.Ingresses.All() {
		if !isForBerth(ingress) {
			continue
		}
		served := Served{Ingress: ingress, Secrets: map[string]Secret{}}
		for name := range networking.StateOf(ingress).SecretVersions() {
			if secret := state.Secrets.Get(cache.Key{Namespace: ingress.Namespace, Name: name}); secret != nil {
				served.Secrets[name] = Secret{Data: ingressspec.UsedOf(secret.Data)}
			}
		}
		all = append(all, served)
	}
	return all
}
