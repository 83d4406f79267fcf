// Package admission is the one chain that every write passes, whether it is a request or a controller's direct call.
package admission

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/rbac"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
	"berth/internal/api/refusal"
)

// Chain runs every plugin's Admit before the resource's own validation, and every plugin's Validate after it.
// It marks their errors as refusals, so that a controller knows that its write was not attempted, whatever the status code.
type Chain struct {
	plugins interface {
		admission.MutationInterface
		admission.ValidationInterface
	}
	// Quota is one of the plugins. It acts only within a guarded write, which for a custom resource begins after the chain.
	Quota admission.ValidationInterface
}

// Stores are the registry.
type Stores interface {
	lookup.Reader
	CreateIfMissing(ctx context.Context, object catalog.Object) error
	CountCustom(ctx context.Context, resource schema.GroupResource, namespace string) (int, error)
}

// Config is what the built-in plugins need.
type Config struct {
	Catalog      *catalog.Catalog
	Stores       Stores
	Etcd         *etcd.Client
	NameBindings NameBindings
	Authorizer   authorizer.UnconditionalAuthorizer
	CAPEM        []byte
	// PodSecurity is the level of a namespace whose labels name none.
	PodSecurity string
	// Dynamic runs the webhooks and policies that users configure.
	Dynamic admission.Interface
	// Others join the built-in plugins.
	Others []admission.Interface
}

// NewChain returns the plugins in their order.
func NewChain(config Config) (Chain, error) {
	stores := config.Stores
	security, err := newPodSecurity(stores, config.PodSecurity)
	if err != nil {
		return Chain{}, err
	}
	plugins := []admission.Interface{
		nodeRestriction{},
		limitRange{stores},
		serviceAccount{stores, config.CAPEM},
		priority{stores},
		runtimeClass{stores},
		storageRules{stores},
		defaultIngressClass{stores},
		unenforcedPolicy{stores},
		security,
		rbac.NoEscalation{Policy: rbac.Policy{Stored: stores}, Authorizer: config.Authorizer},
		signingRequests{config.Authorizer},
	}
	plugins = append(plugins, config.Others...)
	plugins = append(plugins, config.Dynamic)
	// The one holds a lock and the other writes, so they come after all that could refuse.
	quota := resourceQuota{stores, config.Catalog, &ledgers{etcd: config.Etcd}}
	plugins = append(plugins, quota, nameRelease{bindings: config.NameBindings})
	return Chain{plugins: admission.NewChainHandler(plugins...), Quota: quota}, nil
}

// Handles implements admission.Interface.
func (c Chain) Handles(operation admission.Operation) bool { return c.plugins.Handles(operation) }

// Admit implements admission.MutationInterface.
func (c Chain) Admit(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	err := c.plugins.Admit(ctx, write, objects)
	// What a webhook has added, such as a container, gets a second round. The webhooks themselves take part only if they ask to.
	if round := write.GetReinvocationContext(); err == nil && round.ShouldReinvoke() {
		round.SetIsReinvoke()
		err = c.plugins.Admit(ctx, write, objects)
	}
	return refusal.Mark(err)
}

// Validate implements admission.ValidationInterface.
func (c Chain) Validate(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	return refusal.Mark(c.plugins.Validate(ctx, write, objects))
}
