package podspec

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// allocation checks what a pod asks for beyond its containers' CPU, memory and disk.
func (c *checker) allocation(at *field.Path, spec *v1.PodSpec) {
	c.resourceList(at.Child("overhead"), spec.Overhead)
	claims := sets.New[string]()
	for i, claim := range spec.ResourceClaims {
		at := at.Child("resourceClaims").Index(i)
		c.Named(at.Child("name"), claim.Name, validation.IsDNS1123Label)
		c.Unique(at.Child("name"), claim.Name, claims)
		exactlyOne(c, at, &claim)
	}
	for at, container := range containersAt(at, spec) {
		c.wholeResources(at.Child("resources"), container.Resources)
		for i, claim := range container.Resources.Claims {
			apifield.InvalidIf(c, !claims.Has(claim.Name), at.Child("resources", "claims").Index(i), claim.Name, "no claim has this name; add it to spec.resourceClaims")
		}
		resized := sets.New[string]()
		for i, policy := range container.ResizePolicy {
			at := at.Child("resizePolicy").Index(i)
			apifield.OneOf(c, at.Child("resourceName"), policy.ResourceName, v1.ResourceCPU, v1.ResourceMemory)
			c.Unique(at, string(policy.ResourceName), resized)
			apifield.OneOf(c, at.Child("restartPolicy"), policy.RestartPolicy, v1.NotRequired, v1.RestartContainer)
			c.ForbidIf(policy.RestartPolicy == v1.RestartContainer && spec.RestartPolicy == v1.RestartPolicyNever,
				at.Child("restartPolicy"), "must be NotRequired in a pod that never restarts")
		}
	}
}

// podResources checks the requests and limits of the pod as a whole against its containers'.
func (c *checker) podResources(specAt *field.Path, spec *v1.PodSpec) {
	const misplaced = "belongs in a container's resources"
	whole := spec.Resources
	at := specAt.Child("resources")
	needed := ContainerRequests(spec)
	c.resources(at, *whole)
	c.ForbidIf(len(whole.Claims) > 0, at.Child("claims"), misplaced)
	for _, name := range slices.Sorted(maps.Keys(whole.Requests)) {
		at := at.Child("requests").Key(string(name))
		request := whole.Requests[name]
		sum := needed[name]
		c.ForbidIf(name == v1.ResourceEphemeralStorage || IsExtended(name), at, misplaced)
		apifield.InvalidIf(c, request.Cmp(sum) < 0, at, request.String(), "must cover the containers' requests of "+sum.String())
	}
	for at, container := range containersAt(specAt, spec) {
		for _, name := range slices.Sorted(maps.Keys(whole.Limits)) {
			own := container.Resources.Limits[name]
			limit := whole.Limits[name]
			apifield.InvalidIf(c, own.Cmp(limit) > 0, at.Child("resources", "limits").Key(string(name)), own.String(), "must not exceed the pod's limit of "+limit.String())
		}
	}
}

// wholeResources checks devices and huge pages, which are neither split nor overcommitted.
func (c *checker) wholeResources(at *field.Path, resources v1.ResourceRequirements) {
	named := Sum(resources.Limits, resources.Requests)
	_, hasCPU := named[v1.ResourceCPU]
	_, hasMemory := named[v1.ResourceMemory]
	for _, name := range slices.Sorted(maps.Keys(named)) {
		isPages := strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
		if !isPages && !IsExtended(name) {
			continue
		}
		limit, limited := resources.Limits[name]
		request, requested := resources.Requests[name]
		limitAt := at.Child("limits").Key(string(name))
		requestAt := at.Child("requests").Key(string(name))
		c.RequireIf(!limited, limitAt, "this resource cannot be overcommitted, so its request needs an equal limit")
		apifield.InvalidIf(c, limited && requested && request.Cmp(limit) < 0, requestAt, request.String(), "must equal the limit of "+limit.String())
		if limited {
			c.wholeAmount(limitAt, name, limit)
		}
		if requested {
			c.wholeAmount(requestAt, name, request)
		}
		c.ForbidIf(isPages && !hasCPU && !hasMemory, at, "huge pages need a request or limit of cpu or memory too")
	}
}

func (c *checker) wholeAmount(at *field.Path, name v1.ResourceName, amount resource.Quantity) {
	c.Add(ValidateQuantity(at, name, amount)...)
	if size, isPages := strings.CutPrefix(string(name), v1.ResourceHugePagesPrefix); isPages {
		page, err := resource.ParseQuantity(size)
		apifield.InvalidIf(c, err != nil || page.Value() <= 0 || amount.Value()%page.Value() != 0, at, amount.String(), "must be a whole number of pages of "+size)
	}
}
