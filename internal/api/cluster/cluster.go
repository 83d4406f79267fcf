// Package cluster lists the resources of the control plane. It is apart from package api, so that the agent links no kind that it has no use for.
package cluster

import (
	"berth/internal/api"
	"berth/internal/api/admissionregistration"
	"berth/internal/api/apiextensions"
	"berth/internal/api/apiregistration"
	"berth/internal/api/catalog"
	"berth/internal/api/certificates"
	"berth/internal/api/core"
	"berth/internal/api/events"
	"berth/internal/api/flowcontrol"
	"berth/internal/api/rbac"
)

// NewCatalog returns a catalogue of all built-in resources.
func NewCatalog() *catalog.Catalog {
	resources := api.Resources()
	for i := range resources {
		if resources[i].Kind == "Event" {
			resources[i].OtherVersions = []catalog.Version{events.Version()}
		}
	}
	resources = append(resources,
		core.ServiceAccounts(),
		core.PodTemplates(),
		core.ResourceQuotas(),
		core.LimitRanges(),
		rbac.Roles(),
		rbac.RoleBindings(),
		rbac.ClusterRoles(),
		rbac.ClusterRoleBindings(),
		certificates.SigningRequests(),
		admissionregistration.MutatingWebhookConfigurations(),
		admissionregistration.ValidatingWebhookConfigurations(),
		admissionregistration.ValidatingAdmissionPolicies(),
		admissionregistration.ValidatingAdmissionPolicyBindings(),
		flowcontrol.FlowSchemas(),
		flowcontrol.PriorityLevelConfigurations(),
	)
	groups := groupsOf(resources)
	return catalog.New(append(resources, apiextensions.Definitions(groups), apiregistration.APIServices(groups))...)
}

// groupsOf adds the groups that are served but store nothing, and those of the two kinds that extend the API.
func groupsOf(resources []catalog.Resource) []string {
	groups := []string{"authentication.k8s.io", "authorization.k8s.io", "metrics.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io"}
	for _, group := range catalog.New(resources...).BuiltIn().Groups() {
		groups = append(groups, group.Name)
	}
	return groups
}
