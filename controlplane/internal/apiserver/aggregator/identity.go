package aggregator

import (
	"context"
	"crypto/x509/pkix"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/controlplane/internal/apiserver/rbac"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/internal/api/catalog"
)

const (
	clientName = "front-proxy-client"
	// clientLifetime is long, as a connection must not outlast its certificate. The key never leaves the process.
	clientLifetime = 365 * 24 * time.Hour
)

// Identity is how extension API servers know a request of the control plane, and whom it is for.
// Its certificate is of a CA of its own, so it gives no right at the control plane or at a node.
type Identity struct {
	client   *pki.Renewer
	settings map[string]string
}

// NewIdentity gives every server of a cluster the same settings.
func NewIdentity(cluster *pki.Authority) (*Identity, error) {
	authority, err := cluster.FrontProxy()
	if err != nil {
		return nil, err
	}
	return &Identity{
		client: authority.Renewing(func() pki.Identity {
			return pki.Identity{Subject: pkix.Name{CommonName: clientName}, Lifetime: clientLifetime}
		}),
		settings: map[string]string{
			"client-ca-file":                     string(pki.PEM(cluster.Certificate.Raw)),
			"requestheader-client-ca-file":       string(pki.PEM(authority.Certificate.Raw)),
			"requestheader-allowed-names":        `["` + clientName + `"]`,
			"requestheader-username-headers":     `["X-Remote-User"]`,
			"requestheader-uid-headers":          `["X-Remote-Uid"]`,
			"requestheader-group-headers":        `["X-Remote-Group"]`,
			"requestheader-extra-headers-prefix": `["X-Remote-Extra-"]`,
		},
	}, nil
}

// Publish makes or repairs the ConfigMap from which extension API servers read the settings.
func (i *Identity) Publish(ctx context.Context, stores *registry.Registry) error {
	wanted := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: rbac.ExtensionAuthentication}, Data: maps.Clone(i.settings)}
	return stores.CreateOrRepair(ctx, wanted, func(stored catalog.Object) catalog.Object {
		if maps.Equal(stored.(*v1.ConfigMap).Data, i.settings) {
			return nil
		}
		repaired := stored.(*v1.ConfigMap).DeepCopy()
		repaired.Data = wanted.Data
		return repaired
	})
}
