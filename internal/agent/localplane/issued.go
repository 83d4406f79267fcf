package localplane

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/ingressspec"
	"berth/internal/controller/cache"
	"berth/internal/statefile"
)

// issuedFile has the Secrets that ACME has brought: the account's key, and the certificates.
func (f Files) issuedFile() statefile.File[[]*v1.Secret] {
	return statefile.File[[]*v1.Secret]{Path: f.Issued}
}

func (c *controlPlane) loadIssued() {
	issued, _, err := c.Files.issuedFile().Load()
	if err != nil {
		c.Log.Warn("cannot read the certificates from ACME, so they are ordered again", "error", err)
	}
	c.issued = slices.DeleteFunc(issued, func(secret *v1.Secret) bool { return secret == nil })
}

// putIssued lets a manifest's Secret of the same name come first. It needs the lock.
func (c *controlPlane) putIssued() {
	for _, secret := range c.issued {
		if c.store.State.Secrets.Get(cache.KeyOf(secret)) == nil {
			c.put(secret)
		}
	}
}

// saveIssued keeps a certificate until it expires, even without its Ingress, as a server gives only so many.
func (c *controlPlane) saveIssued(_ context.Context, secret *v1.Secret) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	secret.ResourceVersion = ""
	secret.UID = "issued"
	issued := slices.DeleteFunc(slices.Clone(c.issued), func(old *v1.Secret) bool {
		leaf, err := ingressspec.LeafIn(old.Data)
		return cache.KeyOf(old) == cache.KeyOf(secret) || err == nil && time.Now().After(leaf.NotAfter)
	})
	issued = append(issued, secret)
	if err := c.Files.issuedFile().SaveDurably(issued); err != nil {
		return err
	}
	c.issued = issued
	if c.manifests.Objects[c.store.RefOf(secret)] == nil {
		c.put(secret)
	}
	return nil
}
