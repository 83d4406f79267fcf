package coordination

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Leases returns the catalogue entry.
func Leases() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: coordinationv1.SchemeGroupVersion.WithResource("leases"),
		Kind:                 "Lease",
		Namespaced:           true,
		CreateOnUpdate:       true,
		Heartbeat:            true,
	}, &coordinationv1.Lease{}, &coordinationv1.LeaseList{}, catalog.Rules[*coordinationv1.Lease]{
		Validate: func(c *apifield.Checker, lease *coordinationv1.Lease) {
			// Unlike the other kinds, a Lease may have finalizers without a domain.
			c.Add(apivalidation.ValidateObjectMeta(&lease.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))...)
			at := field.NewPath("spec")
			seconds := ptr.Deref(lease.Spec.LeaseDurationSeconds, 1)
			apifield.InvalidIf(c, seconds <= 0, at.Child("leaseDurationSeconds"), seconds, "must be greater than 0")
			apifield.NonNegativeIfSet(c, at.Child("leaseTransitions"), lease.Spec.LeaseTransitions)
		},
		Columns: []columns.Column[*coordinationv1.Lease]{
			columns.Name[*coordinationv1.Lease](),
			columns.Text("Holder", "Who holds the lease.", func(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }),
			columns.Age[*coordinationv1.Lease](),
		},
	})
}
