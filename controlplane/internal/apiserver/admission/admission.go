// Package admission is the one chain that every write passes, whether it is a request or a controller's direct call.
package admission

import (
	"context"

	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apiserver/pkg/admission"

	"berth/internal/api/refusal"
)

// Chain runs every plugin's Admit before the resource's own validation, and every plugin's Validate after it.
// It marks their errors as refusals, so that a controller knows that its write was not attempted, whatever the status code.
type Chain struct {
	plugins interface {
		admission.MutationInterface
		admission.ValidationInterface
	}
}

// Classes finds the classes of pods and claims. Its results must not be changed.
type Classes interface {
	PriorityClass(ctx context.Context, name string) (*schedulingv1.PriorityClass, error)
	PriorityClasses(ctx context.Context, current bool) ([]*schedulingv1.PriorityClass, error)
	RuntimeClass(ctx context.Context, name string) (*nodev1.RuntimeClass, error)
	StorageClass(ctx context.Context, name string) (*storagev1.StorageClass, error)
	CachedStorageClasses(ctx context.Context) ([]*storagev1.StorageClass, error)
}

// NewChain returns the built-in plugins, with others among them. classes is a function, as the stores are made after the chain.
func NewChain(bindings NameBindings, classes func() Classes, others ...admission.Interface) Chain {
	plugins := []admission.Interface{nodeRestriction{}, priority{classes}, runtimeClass{classes}, storageRules{classes}}
	plugins = append(plugins, others...)
	// It writes, so it comes after all that could refuse.
	plugins = append(plugins, nameRelease{bindings: bindings})
	return Chain{plugins: admission.NewChainHandler(plugins...)}
}

// Handles implements admission.Interface.
func (c Chain) Handles(operation admission.Operation) bool { return c.plugins.Handles(operation) }

// Admit implements admission.MutationInterface.
func (c Chain) Admit(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	return refusal.Mark(c.plugins.Admit(ctx, write, objects))
}

// Validate implements admission.ValidationInterface.
func (c Chain) Validate(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	return refusal.Mark(c.plugins.Validate(ctx, write, objects))
}
