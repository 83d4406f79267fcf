// Package apiregistration has the defaults, validation and columns of the API group apiregistration.k8s.io.
package apiregistration

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// The one built-in API that an APIService can take over, as metrics-server's does.
const (
	MetricsGroup   = "metrics.k8s.io"
	metricsVersion = "v1beta1"
)

const (
	defaultPort        = 443
	maxGroupPriority   = 20000
	maxVersionPriority = 1000
)

type apiService = *v1.APIService

// APIServices returns the catalogue entry. None may be for one of the groups that the server has built in.
func APIServices(builtIn []string) catalog.Resource {
	reserved := sets.New(builtIn...).Delete(MetricsGroup)
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("apiservices"),
		Kind:                 "APIService",
		Categories:           []string{"api-extensions"},
	}, &v1.APIService{}, &v1.APIServiceList{}, catalog.Rules[apiService]{
		ValidateName: func(name string, _ bool) []string { return content.IsPathSegmentName(name) },
		Default: func(object apiService) {
			if object.Spec.Service != nil {
				apifield.Fill(&object.Spec.Service.Port, new(int32(defaultPort)))
			}
		},
		PrepareCreate: func(object apiService) { object.Status = v1.APIServiceStatus{} },
		PrepareUpdate: func(object, old apiService) { object.Status = old.Status },
		Validate: func(c *apifield.Checker, object apiService) {
			validateAPI(c, object, reserved)
			validateServer(c, &object.Spec)
		},
		PrepareStatus: func(object, old apiService) {
			object.Spec = old.Spec
			object.Labels, object.Annotations = old.Labels, old.Annotations
			object.Finalizers, object.OwnerReferences = old.Finalizers, old.OwnerReferences
		},
		ValidateStatus: func(c *apifield.Checker, object, _ apiService) {
			for i, condition := range object.Status.Conditions {
				apifield.OneOf(c, field.NewPath("status", "conditions").Index(i).Child("status"), condition.Status, v1.ConditionTrue, v1.ConditionFalse, v1.ConditionUnknown)
			}
		},
		Columns: []columns.Column[apiService]{
			columns.Name[apiService](),
			columns.Text("Service", "The Service that answers for it.", func(object apiService) string {
				service := ptr.Deref(object.Spec.Service, v1.ServiceReference{})
				return service.Namespace + "/" + service.Name
			}),
			columns.Text("Available", "Whether it answers, and if not, why.", describeAvailability),
			columns.Age[apiService](),
		},
	})
}

// Condition returns nil for one that the object lacks.
func Condition(object apiService, kind v1.APIServiceConditionType) *v1.APIServiceCondition {
	i := slices.IndexFunc(object.Status.Conditions, func(condition v1.APIServiceCondition) bool { return condition.Type == kind })
	if i < 0 {
		return nil
	}
	return &object.Status.Conditions[i]
}

func describeAvailability(object apiService) string {
	switch available := Condition(object, v1.Available); {
	case available == nil:
		return string(v1.ConditionUnknown)
	case available.Status == v1.ConditionTrue || available.Reason == "":
		return string(available.Status)
	default:
		return fmt.Sprintf("%s (%s)", available.Status, available.Reason)
	}
}

func validateAPI(c *apifield.Checker, object apiService, reserved sets.Set[string]) {
	at, spec := field.NewPath("spec"), &object.Spec
	name := spec.Version + "." + spec.Group
	apifield.InvalidIf(c, object.Name != name, field.NewPath("metadata", "name"), object.Name, "must be the version and the group: "+name)
	c.Named(at.Child("group"), spec.Group, validation.IsDNS1123Subdomain)
	apifield.InvalidIf(c, spec.Group != "" && reserved.Has(spec.Group), at.Child("group"), spec.Group, "the control plane serves this group itself")
	apifield.Invalid(c, at.Child("version"), spec.Version, validation.IsDNS1035Label(spec.Version)...)
	apifield.InvalidIf(c, spec.Group == MetricsGroup && spec.Version != metricsVersion, at.Child("version"), spec.Version,
		"the control plane serves this group itself, and only "+metricsVersion+" can be taken over")
	apifield.Invalid(c, at.Child("groupPriorityMinimum"), spec.GroupPriorityMinimum, validation.IsInRange(int(spec.GroupPriorityMinimum), 1, maxGroupPriority)...)
	apifield.Invalid(c, at.Child("versionPriority"), spec.VersionPriority, validation.IsInRange(int(spec.VersionPriority), 1, maxVersionPriority)...)
}

func validateServer(c *apifield.Checker, spec *v1.APIServiceSpec) {
	at := field.NewPath("spec")
	if spec.Service == nil {
		c.Add(field.Required(at.Child("service"), "built-in and custom resources are served without an APIService"))
		return
	}
	c.Require(at.Child("service", "namespace"), spec.Service.Namespace)
	c.Require(at.Child("service", "name"), spec.Service.Name)
	c.PortNumber(at.Child("service", "port"), ptr.Deref(spec.Service.Port, defaultPort))
	if spec.InsecureSkipTLSVerify && len(spec.CABundle) > 0 {
		c.Add(field.Invalid(at.Child("insecureSkipTLSVerify"), true, "may not be true if caBundle is present"))
	}
}
