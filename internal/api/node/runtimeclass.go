// Package node has the defaults, validation and columns of the API group node.k8s.io.
package node

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// RuntimeClasses returns the catalogue entry.
func RuntimeClasses() catalog.Resource {
	type runtimeClass = *nodev1.RuntimeClass
	return catalog.Define(catalog.Resource{
		GroupVersionResource: nodev1.SchemeGroupVersion.WithResource("runtimeclasses"),
		Kind:                 "RuntimeClass",
		CreateOnUpdate:       true,
	}, &nodev1.RuntimeClass{}, &nodev1.RuntimeClassList{}, catalog.Rules[runtimeClass]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(class runtimeClass) {
			if class.Overhead != nil {
				podspec.RoundResources(class.Overhead.PodFixed)
			}
		},
		Validate: validateClass,
		ValidateUpdate: func(c *apifield.Checker, class, old runtimeClass) {
			apifield.Immutable(c, field.NewPath("handler"), class.Handler, old.Handler)
		},
		Columns: []columns.Column[runtimeClass]{
			columns.Name[runtimeClass](),
			columns.Text("Handler", "The name by which nodes know the runtime.", func(class runtimeClass) string { return class.Handler }),
			columns.Age[runtimeClass](),
		},
	})
}

func validateClass(c *apifield.Checker, class *nodev1.RuntimeClass) {
	c.Named(field.NewPath("handler"), class.Handler, validation.IsDNS1123Label)
	if class.Overhead != nil {
		c.Add(podspec.ValidateResources(field.NewPath("overhead", "limits"), class.Overhead.PodFixed)...)
	}
	if class.Scheduling != nil {
		at := field.NewPath("scheduling")
		c.Add(metavalidation.ValidateLabels(class.Scheduling.NodeSelector, at.Child("nodeSelector"))...)
		c.Add(podspec.ValidateTolerations(at.Child("tolerations"), class.Scheduling.Tolerations)...)
	}
}

// ApplyClass gives a new pod its class's overhead, node selector and tolerations.
func ApplyClass(spec *v1.PodSpec, class *nodev1.RuntimeClass) error {
	overhead := ptr.Deref(class.Overhead, nodev1.Overhead{}).PodFixed
	if len(spec.Overhead) > 0 && !apifield.Equal(spec.Overhead, overhead) {
		return fmt.Errorf("overhead comes from RuntimeClass %s; remove it", class.Name)
	}
	spec.Overhead = overhead.DeepCopy()
	scheduling := ptr.Deref(class.Scheduling.DeepCopy(), nodev1.Scheduling{})
	for key, value := range scheduling.NodeSelector {
		if own, set := spec.NodeSelector[key]; set && own != value {
			return fmt.Errorf("nodeSelector has %s=%s, and RuntimeClass %s needs %s; remove it", key, own, class.Name, value)
		}
		if spec.NodeSelector == nil {
			spec.NodeSelector = map[string]string{}
		}
		spec.NodeSelector[key] = value
	}
	for _, toleration := range scheduling.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(own v1.Toleration) bool { return apifield.Equal(own, toleration) }) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	return nil
}
