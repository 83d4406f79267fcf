package dynamicadmission

import (
	"context"
	"fmt"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi"
)

// CheckTypes holds a policy's expressions to the schemas that the server publishes. It passes over a kind that has none.
func (k *Kinds) CheckTypes(policy *v1.ValidatingAdmissionPolicy) ([]v1.ExpressionWarning, error) {
	client, err := k.client()
	if err != nil {
		return nil, fmt.Errorf("making the loopback client: %w", err)
	}
	checker := validating.TypeChecker{
		SchemaResolver: &resolver.ClientDiscoveryResolver{Discovery: schemaSource{client: openapi.NewClient(client)}},
		RestMapper:     kindMapper{kinds: k},
	}
	return checker.Check(policy), nil
}

// schemaSource and kindMapper have only the methods that the checker calls.
type schemaSource struct {
	discovery.DiscoveryInterface
	client openapi.Client
}

func (s schemaSource) OpenAPIV3() openapi.Client { return s.client }

type kindMapper struct {
	meta.RESTMapper
	kinds *Kinds
}

func (m kindMapper) KindsFor(resource schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	found, err := m.kinds.find(ctx, resource.GroupVersion(), func(served metav1.APIResource) bool { return served.Name == resource.Resource })
	if err != nil {
		return nil, err
	}
	return []schema.GroupVersionKind{resource.GroupVersion().WithKind(found.Kind)}, nil
}
