package aggregator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/apiregistration"
)

// namespaceContent is the condition that says whether a namespace's deletion has to wait for the server. It is in the
// status so that it is known while the server is away, also after a restart.
const namespaceContent v1.APIServiceConditionType = "NamespaceContent"

func contentCondition(now *observation) v1.APIServiceCondition {
	if len(now.deletable()) == 0 {
		return v1.APIServiceCondition{Type: namespaceContent, Status: v1.ConditionFalse, Reason: "NothingToDelete", Message: "namespaces are deleted without it"}
	}
	return v1.APIServiceCondition{Type: namespaceContent, Status: v1.ConditionTrue, Reason: "NamespacedResources", Message: "the deletion of a namespace waits for it"}
}

// deletable returns the resources whose objects go with their namespace.
func (o *observation) deletable() (names []string) {
	for _, resource := range o.resources {
		if resource.Scope == apidiscoveryv2.ScopeNamespace && slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete") {
			names = append(names, resource.Resource)
		}
	}
	return names
}

// NamespaceContent returns the resources that a namespace must be emptied of. With an error, they are not all.
func (a *Aggregator) NamespaceContent(ctx context.Context, namespace string) (resources []schema.GroupVersionResource, err error) {
	stored, err := lookup.List[*v1.APIService](ctx, a.config.Registry, "", true)
	if err != nil {
		return nil, err
	}
	var missing []error
	for _, service := range stored {
		now := &observation{failure: &failure{message: "it has not been checked yet"}}
		if b := a.backendOf(nameOf(service)); b != nil && b.latest.Load() != nil {
			now = b.latest.Load()
		}
		if now.failure == nil {
			for _, name := range now.deletable() {
				resources = append(resources, nameOf(service).WithResource(name))
			}
			continue
		}
		// The server goes with its own namespace, which would otherwise wait for it forever.
		if service.Spec.Service.Namespace == namespace {
			continue
		}
		if recorded := apiregistration.Condition(service, namespaceContent); len(now.deletable()) > 0 || recorded != nil && recorded.Status == v1.ConditionTrue {
			missing = append(missing, fmt.Errorf("APIService %s may have objects in it, and is not available: %s; mend or delete it", service.Name, now.failure.message))
		}
	}
	return resources, errors.Join(missing...)
}
