package aggregator

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/apifield"
	"berth/internal/api/apiregistration"
	"berth/internal/api/stall"
)

// failure says why a server is not available. The reasons are Kubernetes'.
type failure struct{ reason, message string }

func (b *backend) check(ctx context.Context) ([]apidiscoveryv2.APIResourceDiscovery, *failure) {
	if failed := b.checkService(ctx); failed != nil {
		return nil, failed
	}
	resources, err := b.discover(ctx)
	if err != nil {
		return nil, &failure{"FailedDiscoveryCheck", err.Error()}
	}
	return resources, nil
}

func (b *backend) checkService(ctx context.Context) *failure {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	target := b.service.Spec.Service
	name := fmt.Sprintf("service/%s in %q", target.Name, target.Namespace)
	service, err := lookup.Find[*corev1.Service](ctx, b.config.Registry, target.Namespace, target.Name)
	switch {
	case apierrors.IsNotFound(err):
		return &failure{"ServiceNotFound", name + " is not present"}
	case err != nil:
		return &failure{"ServiceAccessError", fmt.Sprintf("reading %s: %v", name, err)}
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return nil
	case !slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == *target.Port }):
		return &failure{"ServicePortError", fmt.Sprintf("%s is not listening on port %d", name, *target.Port)}
	}
	if _, err := b.config.Services.ResolveEndpoint(target.Namespace, target.Name, *target.Port); err != nil {
		return &failure{"MissingEndpoints", err.Error()}
	}
	return nil
}

func (b *backend) discover(ctx context.Context) ([]apidiscoveryv2.APIResourceDiscovery, error) {
	name := nameOf(b.service)
	answer, err := b.client.get(ctx, "/apis/"+name.String(), document{})
	if err != nil {
		return nil, err
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(answer.body, &list); err != nil {
		return nil, fmt.Errorf("decoding the list of its resources: %w", err)
	}
	resources, err := endpoints.ConvertGroupVersionIntoToDiscovery(list.APIResources)
	if err != nil {
		return nil, fmt.Errorf("converting the list of its resources: %w", err)
	}
	return resources, nil
}

// report writes the conditions. It first puts back what extension servers need to start.
func (b *backend) report(ctx context.Context, now *observation) error {
	ctx, cancel := context.WithTimeout(ctx, stall.Timeout)
	defer cancel()
	published := b.config.Identity.Publish(ctx, b.config.Registry)
	stored, err := lookup.Get[*v1.APIService](ctx, b.config.Registry, "", b.service.Name, true)
	if apierrors.IsNotFound(err) {
		return published
	}
	if err != nil {
		return err
	}
	next := stored.DeepCopy()
	if now.failure != nil {
		setCondition(next, v1.APIServiceCondition{Type: v1.Available, Status: v1.ConditionFalse, Reason: now.failure.reason, Message: now.failure.message})
	} else {
		setCondition(next, v1.APIServiceCondition{Type: v1.Available, Status: v1.ConditionTrue, Reason: "Passed", Message: "all checks passed"})
		setCondition(next, contentCondition(now))
	}
	// A newer spec has a backend of its own.
	if stored.UID != b.service.UID || !apifield.Equal(stored.Spec, b.service.Spec) || apifield.Equal(next.Status, stored.Status) {
		return published
	}
	if _, err := b.config.Writer.UpdateStatus(ctx, v1.Resource("apiservices"), next); err != nil {
		return fmt.Errorf("writing its status: %w", err)
	}
	return published
}

func setCondition(service *v1.APIService, condition v1.APIServiceCondition) {
	condition.LastTransitionTime = metav1.Now()
	old := apiregistration.Condition(service, condition.Type)
	if old == nil {
		service.Status.Conditions = append(service.Status.Conditions, condition)
		return
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	*old = condition
}
