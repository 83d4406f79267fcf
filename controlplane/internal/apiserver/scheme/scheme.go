// Package scheme registers the Go types of the catalogue's resources and of their subresources.
//
// A runtime.Scheme must not change while it is in use, so each snapshot of the catalogue gets its own.
package scheme

import (
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"berth/internal/api/catalog"
)

// Published returns the types as clients see them.
func Published(snapshot *catalog.Snapshot) *runtime.Scheme {
	scheme := runtime.NewScheme()
	// It comes first, as every other group adds a few types to v1, after which addType would take that as registered.
	metav1.AddToGroupVersion(scheme, v1.SchemeGroupVersion)
	for kind, object := range unstoredTypes() {
		addType(scheme, kind, object)
	}
	for _, resource := range snapshot.Resources() {
		addKind(scheme, resource.GroupVersion().WithKind(resource.Kind), resource.New(), resource.NewList())
		for _, version := range resource.OtherVersions {
			addKind(scheme, version.WithKind(resource.Kind), version.New(), version.NewList())
		}
	}
	return scheme
}

// New returns the scheme of a server. The library converts each object to an internal version and back.
// The storage version's type stands for that too, so that only the other versions cost a conversion.
func New(snapshot *catalog.Snapshot) (*runtime.Scheme, error) {
	scheme := Published(snapshot)
	for kind, object := range unstoredTypes() {
		scheme.AddKnownTypeWithName(kind.GroupKind().WithVersion(runtime.APIVersionInternal), object)
	}
	errs := []error{addQueries(scheme)}
	for _, resource := range snapshot.Resources() {
		for _, served := range resource.GroupVersions() {
			addKind(scheme, schema.GroupVersionKind{Group: served.Group, Version: runtime.APIVersionInternal, Kind: resource.Kind}, resource.New(), resource.NewList())
		}
		scheme.AddTypeDefaultingFunc(resource.New(), func(object any) { resource.Default(object.(catalog.Object)) })
		errs = append(errs, addFieldSelectors(scheme, resource))
		for _, version := range resource.OtherVersions {
			errs = append(errs, addConversions(scheme, resource, version))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("registering the API's types: %w", err)
	}
	return scheme, nil
}

// unstoredTypes are served but never stored, so the catalogue does not have them.
func unstoredTypes() map[schema.GroupVersionKind]runtime.Object {
	core, metrics := v1.SchemeGroupVersion, metricsv1beta1.SchemeGroupVersion
	authentication, authorization := authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion
	return map[schema.GroupVersionKind]runtime.Object{
		authentication.WithKind("TokenRequest"):            &authenticationv1.TokenRequest{},
		authentication.WithKind("TokenReview"):             &authenticationv1.TokenReview{},
		authentication.WithKind("SelfSubjectReview"):       &authenticationv1.SelfSubjectReview{},
		authorization.WithKind("SubjectAccessReview"):      &authorizationv1.SubjectAccessReview{},
		authorization.WithKind("LocalSubjectAccessReview"): &authorizationv1.LocalSubjectAccessReview{},
		authorization.WithKind("SelfSubjectAccessReview"):  &authorizationv1.SelfSubjectAccessReview{},
		authorization.WithKind("SelfSubjectRulesReview"):   &authorizationv1.SelfSubjectRulesReview{},
		core.WithKind("PodProxyOptions"):                   &v1.PodProxyOptions{},
		core.WithKind("ServiceProxyOptions"):               &v1.ServiceProxyOptions{},
		core.WithKind("Binding"):                           &v1.Binding{},
		core.WithKind("PodLogOptions"):                     &v1.PodLogOptions{},
		core.WithKind("PodExecOptions"):                    &v1.PodExecOptions{},
		core.WithKind("PodAttachOptions"):                  &v1.PodAttachOptions{},
		core.WithKind("PodPortForwardOptions"):             &v1.PodPortForwardOptions{},
		core.WithKind("NodeProxyOptions"):                  &v1.NodeProxyOptions{},
		autoscalingv1.SchemeGroupVersion.WithKind("Scale"): &autoscalingv1.Scale{},
		policyv1.SchemeGroupVersion.WithKind("Eviction"):   &policyv1.Eviction{},
		metrics.WithKind("NodeMetrics"):                    &metricsv1beta1.NodeMetrics{},
		metrics.WithKind("NodeMetricsList"):                &metricsv1beta1.NodeMetricsList{},
		metrics.WithKind("PodMetrics"):                     &metricsv1beta1.PodMetrics{},
		metrics.WithKind("PodMetricsList"):                 &metricsv1beta1.PodMetricsList{},
	}
}

func addKind(scheme *runtime.Scheme, kind schema.GroupVersionKind, object, list runtime.Object) {
	addType(scheme, kind, object)
	addType(scheme, kind.GroupVersion().WithKind(kind.Kind+"List"), list)
}

func addType(scheme *runtime.Scheme, kind schema.GroupVersionKind, object runtime.Object) {
	if kind.Version != runtime.APIVersionInternal && !scheme.IsVersionRegistered(kind.GroupVersion()) {
		metav1.AddToGroupVersion(scheme, kind.GroupVersion())
	}
	scheme.AddKnownTypeWithName(kind, object)
}

func addFieldSelectors(scheme *runtime.Scheme, resource *catalog.Resource) error {
	stored := map[string]string{}
	for name := range resource.Fields(resource.New()) {
		stored[name] = name
	}
	errs := []error{scheme.AddFieldLabelConversionFunc(resource.GroupVersion().WithKind(resource.Kind), renameField(stored))}
	for _, version := range resource.OtherVersions {
		names := version.Fields
		if names == nil {
			names = stored
		}
		errs = append(errs, scheme.AddFieldLabelConversionFunc(version.WithKind(resource.Kind), renameField(names)))
	}
	return errors.Join(errs...)
}

func renameField(names map[string]string) runtime.FieldLabelConversionFunc {
	return func(label, value string) (string, string, error) {
		if names[label] == "" {
			return "", "", fmt.Errorf("field label not supported: %s", label)
		}
		return names[label], value, nil
	}
}

// addConversions also gives the version the defaults of the storage version, which that one's rules rely on.
func addConversions(scheme *runtime.Scheme, resource *catalog.Resource, version catalog.Version) error {
	scheme.AddTypeDefaultingFunc(version.New(), func(object any) {
		served := object.(catalog.Object)
		kind := served.GetObjectKind().GroupVersionKind()
		stored := resource.New()
		version.ToStorage(served, stored)
		resource.Default(stored)
		version.FromStorage(stored, served)
		served.GetObjectKind().SetGroupVersionKind(kind)
	})
	return errors.Join(
		scheme.AddConversionFunc(version.New(), resource.New(), convertObject(version.ToStorage)),
		scheme.AddConversionFunc(resource.New(), version.New(), convertObject(version.FromStorage)),
		scheme.AddConversionFunc(version.NewList(), resource.NewList(), convertList(version.ToStorage, resource.New)),
		scheme.AddConversionFunc(resource.NewList(), version.NewList(), convertList(version.FromStorage, version.New)),
	)
}

func convertObject(convert func(in, out catalog.Object)) conversion.ConversionFunc {
	return func(in, out any, _ conversion.Scope) error {
		convert(in.(catalog.Object), out.(catalog.Object))
		return nil
	}
}

func convertList(convert func(in, out catalog.Object), newItem func() catalog.Object) conversion.ConversionFunc {
	return func(in, out any, _ conversion.Scope) error {
		from := in.(metav1.ListInterface)
		to := out.(metav1.ListInterface)
		to.SetResourceVersion(from.GetResourceVersion())
		to.SetContinue(from.GetContinue())
		to.SetRemainingItemCount(from.GetRemainingItemCount())
		items, err := meta.ExtractList(in.(runtime.Object))
		if err != nil {
			return fmt.Errorf("reading a list's items: %w", err)
		}
		for i, item := range items {
			converted := newItem()
			convert(item.(catalog.Object), converted)
			items[i] = converted
		}
		if err := meta.SetList(out.(runtime.Object), items); err != nil {
			return fmt.Errorf("converting a list's items: %w", err)
		}
		return nil
	}
}
