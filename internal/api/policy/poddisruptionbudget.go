package policy

import (
	policyv1 "k8s.io/api/policy/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/workloadspec"
)

// PodDisruptionBudgets returns the catalogue entry. As in Kubernetes, the name may be anything that fits in a URL.
func PodDisruptionBudgets() catalog.Resource {
	type budget = *policyv1.PodDisruptionBudget
	return catalog.Define(catalog.Resource{
		GroupVersionResource: policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"),
		Kind:                 "PodDisruptionBudget",
		ShortNames:           []string{"pdb"},
		Namespaced:           true,
	}, &policyv1.PodDisruptionBudget{}, &policyv1.PodDisruptionBudgetList{}, catalog.Rules[budget]{
		PrepareCreate: func(b budget) {
			b.Status = policyv1.PodDisruptionBudgetStatus{}
			b.Generation = 1
		},
		PrepareUpdate: func(b, old budget) {
			b.Status = old.Status
			catalog.NextGeneration(b, old, apifield.Equal(b.Spec, old.Spec))
		},
		Validate:      validateBudget,
		PrepareStatus: func(b, old budget) { b.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, b, _ budget) {
			status := b.Status
			c.Add(metavalidation.ValidateConditions(status.Conditions, field.NewPath("status", "conditions"))...)
			workloadspec.ValidateCounts(c, workloadspec.Count("disruptionsAllowed", status.DisruptionsAllowed), workloadspec.Count("currentHealthy", status.CurrentHealthy),
				workloadspec.Count("desiredHealthy", status.DesiredHealthy), workloadspec.Count("expectedPods", status.ExpectedPods))
		},
		Columns: []columns.Column[budget]{
			columns.Name[budget](),
			columns.Text("Min Available", "How many pods must stay.", func(b budget) string { return boundCell(b.Spec.MinAvailable) }),
			columns.Text("Max Unavailable", "How many pods may be away.", func(b budget) string { return boundCell(b.Spec.MaxUnavailable) }),
			columns.Count("Allowed Disruptions", "How many pods may be evicted now.", func(b budget) int32 { return b.Status.DisruptionsAllowed }),
			columns.Age[budget](),
		},
	})
}

func boundCell(bound *intstr.IntOrString) string {
	if bound == nil {
		return "N/A"
	}
	return bound.String()
}

func validateBudget(c *apifield.Checker, budget *policyv1.PodDisruptionBudget) {
	spec := &budget.Spec
	at := field.NewPath("spec")
	c.ForbidIf(spec.MinAvailable != nil && spec.MaxUnavailable != nil, at, "may not have both minAvailable and maxUnavailable; remove one")
	if spec.MinAvailable != nil {
		workloadspec.ValidateIntOrPercent(c, at.Child("minAvailable"), spec.MinAvailable, true)
	}
	if spec.MaxUnavailable != nil {
		workloadspec.ValidateIntOrPercent(c, at.Child("maxUnavailable"), spec.MaxUnavailable, true)
	}
	c.Add(metavalidation.ValidateLabelSelector(spec.Selector, metavalidation.LabelSelectorValidationOptions{}, at.Child("selector"))...)
	apifield.OneOfIfSet(c, at.Child("unhealthyPodEvictionPolicy"), spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget, policyv1.AlwaysAllow)
}
