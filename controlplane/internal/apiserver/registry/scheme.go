package registry

import (
	"errors"
	"fmt"
	"net/url"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/kinds"
)

// PublishedScheme has the types as clients see them.
func PublishedScheme() *runtime.Scheme { return newScheme(false) }

// newScheme registers the served types. The library converts each object to an internal version and back.
// With one version of each kind there is nothing to convert, so the same types stand for both.
func newScheme(withInternal bool) *runtime.Scheme {
	scheme := runtime.NewScheme()
	add := func(version schema.GroupVersion, types ...runtime.Object) {
		if !scheme.IsVersionRegistered(version) {
			metav1.AddToGroupVersion(scheme, version)
		}
		scheme.AddKnownTypes(version, types...)
		if withInternal {
			scheme.AddKnownTypes(schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}, types...)
		}
	}
	add(v1.SchemeGroupVersion, &v1.Binding{}, &v1.PodLogOptions{}, &v1.PodExecOptions{}, &v1.PodAttachOptions{}, &v1.PodPortForwardOptions{}, &v1.NodeProxyOptions{})
	add(autoscalingv1.SchemeGroupVersion, &autoscalingv1.Scale{})
	add(policyv1.SchemeGroupVersion, &policyv1.Eviction{})
	for _, kind := range kinds.All() {
		version := kind.Resource.GroupVersion()
		add(version, kind.New(), kind.NewList())
		scheme.AddTypeDefaultingFunc(kind.New(), func(object any) { kind.Default(object.(kinds.Object)) })
	}
	return scheme
}

func addFieldSelectors(scheme *runtime.Scheme, kind kinds.Kind) error {
	known := kind.Fields(kind.New())
	return scheme.AddFieldLabelConversionFunc(kind.Resource.GroupVersion().WithKind(kind.Name), func(label, value string) (string, string, error) {
		if !known.Has(label) {
			return "", "", fmt.Errorf("field label not supported: %s", label)
		}
		return label, value, nil
	})
}

// addQueries teaches the scheme to read the options of the streaming subresources from a URL.
func addQueries(scheme *runtime.Scheme) error {
	return errors.Join(
		addQuery(scheme, func(o *v1.PodLogOptions) parameters {
			return parameters{"container": &o.Container, "follow": &o.Follow, "previous": &o.Previous, "timestamps": &o.Timestamps,
				"sinceSeconds": &o.SinceSeconds, "sinceTime": &o.SinceTime, "tailLines": &o.TailLines, "limitBytes": &o.LimitBytes}
		}),
		addQuery(scheme, func(o *v1.PodExecOptions) parameters {
			return parameters{"container": &o.Container, "command": &o.Command, "stdin": &o.Stdin, "stdout": &o.Stdout, "stderr": &o.Stderr, "tty": &o.TTY}
		}),
		addQuery(scheme, func(o *v1.PodAttachOptions) parameters {
			return parameters{"container": &o.Container, "stdin": &o.Stdin, "stdout": &o.Stdout, "stderr": &o.Stderr, "tty": &o.TTY}
		}),
		addQuery(scheme, func(o *v1.PodPortForwardOptions) parameters { return parameters{"ports": &o.Ports} }),
		addQuery(scheme, func(o *v1.NodeProxyOptions) parameters { return parameters{"path": &o.Path} }),
	)
}

// parameters maps the names in a query to pointers to their fields.
type parameters map[string]any

func addQuery[Options any](scheme *runtime.Scheme, fields func(*Options) parameters) error {
	return scheme.AddConversionFunc((*url.Values)(nil), (*Options)(nil), func(query, options any, _ conversion.Scope) error {
		for name, field := range fields(options.(*Options)) {
			if values := (*query.(*url.Values))[name]; len(values) > 0 {
				if err := parseParameter(values, field); err != nil {
					return fmt.Errorf("parameter %s: %w", name, err)
				}
			}
		}
		return nil
	})
}

func parseParameter(values []string, field any) error {
	switch field := field.(type) {
	case *string:
		*field = values[0]
	case *[]string:
		*field = values
	case *bool:
		return runtime.Convert_Slice_string_To_bool(&values, field, nil)
	case **int64:
		return runtime.Convert_Slice_string_To_Pointer_int64(&values, field, nil)
	case **metav1.Time:
		return metav1.Convert_Slice_string_To_Pointer_v1_Time(&values, field, nil)
	case *[]int32:
		return metav1.Convert_Slice_string_To_Slice_int32(&values, field, nil)
	}
	return nil
}
