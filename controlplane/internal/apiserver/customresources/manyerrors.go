package customresources

import (
	"context"
	"fmt"
	"sync/atomic"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/controlplane/internal/apiserver/registry"
)

// largeObjectValues is the size from which an object may have enough errors to matter.
const largeObjectValues = 1000

// errorLimit validates a large object before the library does, and cuts a long list of errors short.
// The library's time and memory to join them grow with the square of their number: 10,000 take seconds and half a gigabyte.
type errorLimit struct {
	informer *informer
	// last is kept, as large objects tend to be of one kind.
	last atomic.Pointer[versionRules]
}

type versionRules struct {
	definition *definition
	kind       schema.GroupVersionKind
	create     rest.RESTCreateStrategy
	// updates are by subresource.
	updates map[string]rest.RESTUpdateStrategy
}

func (l *errorLimit) check(ctx context.Context, write admission.Attributes) error {
	object, isCustom := write.GetObject().(*unstructured.Unstructured)
	// A scale is a small object of another kind.
	if !isCustom || write.GetSubresource() == "scale" || countValues(object.Object) < largeObjectValues {
		return nil
	}
	rules, err := l.rulesOf(write)
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	object = object.DeepCopy()
	var errs field.ErrorList
	if old := write.GetOldObject(); old == nil {
		rules.create.PrepareForCreate(ctx, object)
		errs = rules.create.Validate(ctx, object)
	} else {
		update := rules.updates[write.GetSubresource()]
		update.PrepareForUpdate(ctx, object, old)
		errs = update.ValidateUpdate(ctx, object, old)
	}
	if len(errs) <= registry.MaxErrors {
		return nil
	}
	// The store has yet to fill in some of the metadata, whose errors come first.
	return apierrors.NewInvalid(rules.kind.GroupKind(), object.GetName(), errs[len(errs)-registry.MaxErrors:])
}

// countValues takes what JSON decodes to.
func countValues(value any) int {
	count := 1
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			count += countValues(member)
		}
	case []any:
		for _, item := range value {
			count += countValues(item)
		}
	}
	return count
}

func (l *errorLimit) rulesOf(write admission.Attributes) (*versionRules, error) {
	d, err := l.informer.Lister().Get(write.GetResource().GroupResource().String())
	if err != nil {
		return nil, fmt.Errorf("finding the definition: %w", err)
	}
	if last := l.last.Load(); last != nil && last.definition == d && last.kind == write.GetKind() {
		return last, nil
	}
	rules, err := newVersionRules(d, write.GetKind())
	if err != nil {
		return nil, fmt.Errorf("reading the schema of %s: %w", d.Name, err)
	}
	l.last.Store(rules)
	return rules, nil
}

//nolint:wrapcheck // The caller says what was being done.
func newVersionRules(d *definition, kind schema.GroupVersionKind) (*versionRules, error) {
	declared, err := apihelpers.GetSchemaForVersion(d, kind.Version)
	if err != nil {
		return nil, err
	}
	root := &apiextensions.JSONSchemaProps{}
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(declared.OpenAPIV3Schema, root, nil); err != nil {
		return nil, err
	}
	structure, err := structural.NewStructural(root)
	if err != nil {
		return nil, err
	}
	whole, _, err := validation.NewSchemaValidator(root)
	if err != nil {
		return nil, err
	}
	ofStatus, _, err := validation.NewSchemaValidator(new(root.Properties["status"]))
	if err != nil {
		return nil, err
	}
	var status *apiextensions.CustomResourceSubresourceStatus
	if subresources, _ := apihelpers.GetSubresourcesForVersion(d, kind.Version); subresources != nil && subresources.Status != nil {
		status = &apiextensions.CustomResourceSubresourceStatus{}
	}
	strategy := customresource.NewStrategy(nil, d.Spec.Scope == apiextensionsv1.NamespaceScoped, kind, whole, ofStatus, structure, status, nil, nil)
	updates := map[string]rest.RESTUpdateStrategy{"": strategy, "status": customresource.NewStatusStrategy(strategy)}
	return &versionRules{definition: d, kind: kind, create: strategy, updates: updates}, nil
}
