package kinds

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
	"berth/internal/api/podspec"
)

func nodeKind() Kind {
	return rules[*v1.Node]{
		name:     apivalidation.NameIsDNSSubdomain,
		defaults: defaultNode,
		// Unlike other kinds, a node is created with its status.
		prepareUpdate: func(node, old *v1.Node) { node.Status = old.Status },
		check:         (*checker).node,
		checkUpdate: func(c *checker, node, old *v1.Node) {
			const detail = "cannot change once it is set; delete the node and let it register again"
			at := field.NewPath("spec")
			c.ForbidIf(len(old.Spec.PodCIDRs) > 0 && !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs), at.Child("podCIDRs"), detail)
			c.ForbidIf(old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID, at.Child("providerID"), detail)
		},
		prepareStatus: func(node, old *v1.Node) { node.Spec = old.Spec },
		checkStatus: func(c *checker, node, _ *v1.Node) {
			c.nodeResources(node)
			seen := sets.New[string]()
			for i, address := range node.Status.Addresses {
				c.Unique(field.NewPath("status", "addresses").Index(i), string(address.Type)+" "+address.Address, seen)
			}
		},
		fields: func(node *v1.Node) fields.Set {
			return fields.Set{"spec.unschedulable": strconv.FormatBool(node.Spec.Unschedulable)}
		},
		columns: nodeColumns(),
	}.complete(Kind{
		Resource: v1.SchemeGroupVersion.WithResource("nodes"), Name: "Node", ShortNames: []string{"no"}, UnconditionalUpdate: true,
	}, &v1.Node{}, &v1.NodeList{})
}

func defaultNode(node *v1.Node) {
	spec, status := &node.Spec, &node.Status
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

func (c *checker) node(node *v1.Node) {
	c.nodeResources(node)
	c.onePerFamily(field.NewPath("spec", "podCIDRs"), node.Spec.PodCIDRs, c.cidr)
	seen := sets.New[string]()
	for i, taint := range node.Spec.Taints {
		at := field.NewPath("spec", "taints").Index(i)
		c.Named(at.Child("key"), taint.Key, content.IsLabelKey)
		c.Optional(at.Child("value"), taint.Value, content.IsLabelValue)
		apifield.OneOf(c, at.Child("effect"), taint.Effect, v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute)
		c.Unique(at, taint.Key+":"+string(taint.Effect), seen)
	}
}

func (c *checker) nodeResources(node *v1.Node) {
	check := func(at *field.Path, list v1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			c.Add(podspec.ValidateQuantity(at.Child(string(name)), name, list[name])...)
		}
	}
	check(field.NewPath("status", "capacity"), node.Status.Capacity)
	check(field.NewPath("status", "allocatable"), node.Status.Allocatable)
}

func nodeColumns() []column[*v1.Node] {
	address := func(kind v1.NodeAddressType) func(*v1.Node) string {
		return func(node *v1.Node) string {
			for _, address := range node.Status.Addresses {
				if address.Type == kind {
					return address.Address
				}
			}
			return none
		}
	}
	return []column[*v1.Node]{
		nameColumn[*v1.Node](),
		textColumn("Status", "Whether the node is ready, and whether it is cordoned.", nodeSummary),
		textColumn("Roles", "The roles in the node's labels.", nodeRoles),
		ageColumn[*v1.Node](),
		textColumn("Version", "The agent's version.", func(node *v1.Node) string { return node.Status.NodeInfo.KubeletVersion }),
		textColumn("Internal-IP", "The node's address inside the cluster.", address(v1.NodeInternalIP)).wide(),
		textColumn("External-IP", "The node's address outside the cluster.", address(v1.NodeExternalIP)).wide(),
		textColumn("OS-Image", "The node's distribution.", func(node *v1.Node) string { return cmp.Or(node.Status.NodeInfo.OSImage, unknown) }).wide(),
		textColumn("Kernel-Version", "The node's kernel.", func(node *v1.Node) string { return cmp.Or(node.Status.NodeInfo.KernelVersion, unknown) }).wide(),
		textColumn("Container-Runtime", "The node's runtime and its version.", func(node *v1.Node) string {
			return cmp.Or(node.Status.NodeInfo.ContainerRuntimeVersion, unknown)
		}).wide(),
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
	return cmp.Or(strings.Join(sets.List(roles.Delete("")), ","), none)
}
