package core

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// Nodes returns the catalogue entry.
func Nodes() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("nodes"),
		Kind:                 "Node",
		ShortNames:           []string{"no"},
		UnconditionalUpdate:  true,
	}, &v1.Node{}, &v1.NodeList{}, catalog.Rules[*v1.Node]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      defaultNode,
		// Unlike other kinds, a node is created with its status.
		PrepareUpdate: func(node, old *v1.Node) { node.Status = old.Status },
		Validate:      validateNode,
		ValidateUpdate: func(c *apifield.Checker, node, old *v1.Node) {
			const detail = "cannot change once it is set; delete the node and let it register again"
			at := field.NewPath("spec")
			c.ForbidIf(len(old.Spec.PodCIDRs) > 0 && !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs), at.Child("podCIDRs"), detail)
			c.ForbidIf(old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID, at.Child("providerID"), detail)
		},
		PrepareStatus: func(node, old *v1.Node) { node.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, node, _ *v1.Node) {
			validateNodeResources(c, node)
			seen := sets.New[string]()
			for i, address := range node.Status.Addresses {
				c.Unique(field.NewPath("status", "addresses").Index(i), string(address.Type)+" "+address.Address, seen)
			}
		},
		Fields: func(node *v1.Node) fields.Set {
			return fields.Set{"spec.unschedulable": strconv.FormatBool(node.Spec.Unschedulable)}
		},
		Columns: nodeColumns(),
	})
}

func defaultNode(node *v1.Node) {
	spec := &node.Spec
	status := &node.Status
	// A client that knows only podCIDR changes only that, so it wins.
	if spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR) {
		spec.PodCIDRs = []string{spec.PodCIDR}
	}
	if len(spec.PodCIDRs) > 0 {
		spec.PodCIDR = spec.PodCIDRs[0]
	}
	if len(status.Allocatable) == 0 {
		status.Allocatable = status.Capacity.DeepCopy()
	}
	podspec.RoundResources(status.Capacity, status.Allocatable)
}

func validateNode(c *apifield.Checker, node *v1.Node) {
	validateNodeResources(c, node)
	c.OnePerFamily(field.NewPath("spec", "podCIDRs"), node.Spec.PodCIDRs, c.CIDR)
	seen := sets.New[string]()
	for i, taint := range node.Spec.Taints {
		at := field.NewPath("spec", "taints").Index(i)
		c.Named(at.Child("key"), taint.Key, content.IsLabelKey)
		c.Optional(at.Child("value"), taint.Value, content.IsLabelValue)
		apifield.OneOf(c, at.Child("effect"), taint.Effect, v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute)
		c.Unique(at, taint.Key+":"+string(taint.Effect), seen)
	}
}

func validateNodeResources(c *apifield.Checker, node *v1.Node) {
	check := func(at *field.Path, list v1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			c.Add(podspec.ValidateQuantity(at.Child(string(name)), name, list[name])...)
		}
	}
	check(field.NewPath("status", "capacity"), node.Status.Capacity)
	check(field.NewPath("status", "allocatable"), node.Status.Allocatable)
}

func nodeColumns() []columns.Column[*v1.Node] {
	address := func(kind v1.NodeAddressType) func(*v1.Node) string {
		return func(node *v1.Node) string {
			for _, address := range node.Status.Addresses {
				if address.Type == kind {
					return address.Address
				}
			}
			return columns.None
		}
	}
	return []columns.Column[*v1.Node]{
		columns.Name[*v1.Node](),
		columns.Text("Status", "Whether the node is ready, and whether it is cordoned.", nodeSummary),
		columns.Text("Roles", "The roles in the node's labels.", nodeRoles),
		columns.Age[*v1.Node](),
		columns.Text("Version", "The agent's version.", func(node *v1.Node) string { return node.Status.NodeInfo.KubeletVersion }),
		columns.Text("Internal-IP", "The node's address inside the cluster.", address(v1.NodeInternalIP)).Wide(),
		columns.Text("External-IP", "The node's address outside the cluster.", address(v1.NodeExternalIP)).Wide(),
		columns.Text("OS-Image", "The node's distribution.", func(node *v1.Node) string { return cmp.Or(node.Status.NodeInfo.OSImage, columns.Unknown) }).Wide(),
		columns.Text("Kernel-Version", "The node's kernel.", func(node *v1.Node) string { return cmp.Or(node.Status.NodeInfo.KernelVersion, columns.Unknown) }).Wide(),
		columns.Text("Container-Runtime", "The node's runtime and its version.", func(node *v1.Node) string {
			return cmp.Or(node.Status.NodeInfo.ContainerRuntimeVersion, columns.Unknown)
		}).Wide(),
	}
}

func nodeSummary(node *v1.Node) string {
	summary := "Unknown"
	for _, condition := range node.Status.Conditions {
		switch {
		case condition.Type != v1.NodeReady:
		case condition.Status == v1.ConditionTrue:
			summary = "Ready"
		default:
			summary = "NotReady"
		}
	}
	if node.Spec.Unschedulable {
		summary += ",SchedulingDisabled"
	}
	return summary
}

func nodeRoles(node *v1.Node) string {
	roles := sets.New(node.Labels["kubernetes.io/role"])
	for key := range node.Labels {
		if role, isRole := strings.CutPrefix(key, "node-role.kubernetes.io/"); isRole {
			roles.Insert(role)
		}
	}
	return cmp.Or(strings.Join(sets.List(roles.Delete("")), ","), columns.None)
}
