package kinds

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

func leaseKind() Kind {
	return rules[*coordinationv1.Lease]{
		check: func(c *checker, lease *coordinationv1.Lease) {
			// Unlike the other kinds, a Lease may have finalizers without a domain.
			c.Add(apivalidation.ValidateObjectMeta(&lease.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))...)
			at, seconds := field.NewPath("spec"), ptr.Deref(lease.Spec.LeaseDurationSeconds, 1)
			apifield.InvalidIf(c, seconds <= 0, at.Child("leaseDurationSeconds"), seconds, "must be greater than 0")
			apifield.NonNegativeIfSet(c, at.Child("leaseTransitions"), lease.Spec.LeaseTransitions)
		},
		columns: []column[*coordinationv1.Lease]{
			nameColumn[*coordinationv1.Lease](),
			textColumn("Holder", "Who holds the lease.", func(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }),
			ageColumn[*coordinationv1.Lease](),
		},
	}.complete(Kind{
		Resource: coordinationv1.SchemeGroupVersion.WithResource("leases"), Name: "Lease", Namespaced: true, CreateOnUpdate: true,
	}, &coordinationv1.Lease{}, &coordinationv1.LeaseList{})
}
