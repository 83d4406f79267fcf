package manager

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/ingresses"
)

// AddIngresses adds the controller of Ingresses.
func (m *Manager) AddIngresses(config ingresses.Config) {
	const name = "ingress-controller"
	m.AddOnFirstUse(m.State.Ingresses, ingresses.New(config, m.Syncer(name), m.Log(name)))
}

// SaveSecret is for ingresses.Config. An update keeps the annotations, which the state does not have.
func (m *Manager) SaveSecret(ctx context.Context, secret *v1.Secret) error {
	client, resource := m.config.Client, m.State.Secrets.Resource()
	secret = secret.DeepCopy()
	if secret.ResourceVersion == "" {
		_, err := client.Create(ctx, resource, secret)
		return err
	}
	stored, err := client.Get(ctx, resource, cache.KeyOf(secret))
	if err != nil {
		return err
	}
	secret.Annotations = stored.(*v1.Secret).DeepCopy().Annotations
	_, err = client.Update(ctx, resource, secret)
	return err
}
