package scheduling

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// The classes that every cluster has.
const (
	SystemClusterCritical = "system-cluster-critical"
	SystemNodeCritical    = "system-node-critical"
)

// HighestUserPriority is the limit of every other class.
const HighestUserPriority = 1_000_000_000

// SystemPriority returns the value of one of the classes that every cluster has.
func SystemPriority(class string) (value int32, isSystem bool) {
	switch class {
	case SystemClusterCritical:
		return 2 * HighestUserPriority, true
	case SystemNodeCritical:
		return 2*HighestUserPriority + 1000, true
	}
	return 0, false
}

// PriorityClasses returns the catalogue entry.
func PriorityClasses() catalog.Resource {
	type priorityClass = *schedulingv1.PriorityClass
	return catalog.Define(catalog.Resource{
		GroupVersionResource: schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"),
		Kind:                 "PriorityClass",
		ShortNames:           []string{"pc"},
		UnconditionalUpdate:  true,
	}, &schedulingv1.PriorityClass{}, &schedulingv1.PriorityClassList{}, catalog.Rules[priorityClass]{
		ValidateName:  apivalidation.NameIsDNSSubdomain,
		Default:       func(class priorityClass) { apifield.Fill(&class.PreemptionPolicy, new(v1.PreemptLowerPriority)) },
		PrepareCreate: func(class priorityClass) { class.Generation = 1 },
		Validate:      validateClass,
		ValidateUpdate: func(c *apifield.Checker, class, old priorityClass) {
			apifield.Immutable(c, field.NewPath("value"), class.Value, old.Value)
			apifield.Immutable(c, field.NewPath("preemptionPolicy"), class.PreemptionPolicy, old.PreemptionPolicy)
		},
		Columns: []columns.Column[priorityClass]{
			columns.Name[priorityClass](),
			columns.Count("Value", "The priority of the class's pods.", func(class priorityClass) int32 { return class.Value }),
			columns.Flag("Global-Default", "Whether this is the class of the pods that name none.", func(class priorityClass) bool { return class.GlobalDefault }),
			columns.Age[priorityClass](),
			columns.Text("PreemptionPolicy", "Whether the class's pods displace others.", func(class priorityClass) string { return string(*class.PreemptionPolicy) }),
		},
	})
}

func validateClass(c *apifield.Checker, class *schedulingv1.PriorityClass) {
	name := field.NewPath("metadata", "name")
	if value, isSystem := SystemPriority(class.Name); isSystem {
		c.ForbidIf(class.Value != value || class.GlobalDefault, name, fmt.Sprintf("is a built-in class, which has the value %d and is not the global default", value))
	} else if strings.HasPrefix(class.Name, "system-") {
		c.Add(field.Forbidden(name, "may not start with system-, which is for the built-in classes"))
	} else {
		c.ForbidIf(class.Value > HighestUserPriority, field.NewPath("value"), fmt.Sprintf("may be at most %d", HighestUserPriority))
	}
	apifield.OneOfIfSet(c, field.NewPath("preemptionPolicy"), class.PreemptionPolicy, v1.PreemptLowerPriority, v1.PreemptNever)
}
