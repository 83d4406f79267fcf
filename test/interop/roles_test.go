package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/auth/rbac/validation"

	"berth/test/framework/host"
)

// rightsOf breaks rules down to one verb on one thing, as "VERB GROUP/RESOURCE NAME" or "VERB PATH". Wildcards stay as they are written.
func rightsOf(rules []rbacv1.PolicyRule) sets.Set[string] {
	rights := sets.New[string]()
	for _, rule := range rules {
		for _, single := range validation.BreakdownRule(rule) {
			thing := strings.Join(slices.Concat(single.APIGroups, single.Resources, single.NonResourceURLs), "/")
			rights.Insert(strings.Join(slices.Concat(single.Verbs, []string{thing}, single.ResourceNames), " "))
		}
	}
	return rights
}

// inUnservedGroup picks the groups that Kubernetes' roles still name and Berth's do not. Kubernetes has dropped the one, and Berth lacks the other.
func inUnservedGroup(right string) bool {
	return strings.Contains(right, " extensions/") || strings.Contains(right, " resource.k8s.io/")
}

func TestBuiltInRolesGiveTheSameRights(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		kubernetes := h.StartKubernetes()
		p := newPair(h, kubernetes)
		kubernetes.LaunchControllers("--controllers=clusterrole-aggregation-controller")
		// Rights reach admin last, through view and edit.
		h.Eventually(func() error {
			admin := fetch[rbacv1.ClusterRole](p.kubernetes, rbacPath+"/clusterroles/admin")
			if !rightsOf(admin.Rules).HasAll("get /pods", "get /secrets", "get rbac.authorization.k8s.io/roles") {
				return fmt.Errorf("admin has only %v", admin.Rules)
			}
			return nil
		})

		var own []string
		compared := 0
		theirs := fetch[rbacv1.ClusterRoleList](p.kubernetes, rbacPath+"/clusterroles").Items
		for _, role := range fetch[rbacv1.ClusterRoleList](p.berth, rbacPath+"/clusterroles").Items {
			i := slices.IndexFunc(theirs, func(other rbacv1.ClusterRole) bool { return other.Name == role.Name })
			if i < 0 {
				own = append(own, role.Name)
				continue
			}
			host.Equal(h, role.Name+"'s labels", host.JSON(h, role.Labels), host.JSON(h, theirs[i].Labels))
			host.Equal(h, role.Name+"'s aggregationRule", host.JSON(h, role.AggregationRule), host.JSON(h, theirs[i].AggregationRule))
			want := slices.DeleteFunc(sets.List(rightsOf(theirs[i].Rules)), inUnservedGroup)
			got := slices.DeleteFunc(sets.List(rightsOf(role.Rules)), func(right string) bool { return strings.Contains(right, " metrics.k8s.io/") })
			if !slices.Equal(got, want) {
				h.T.Errorf("%s lacks %q and adds %q", role.Name, sets.List(sets.New(want...).Delete(got...)), sets.List(sets.New(got...).Delete(want...)))
			}
			compared += len(want)
		}
		h.T.Logf("%d rights", compared)
		host.Equal(h, "Berth's own roles", strings.Join(own, " "), "system:aggregated-metrics-reader")
		p.documented("`system:aggregated-metrics-reader`")
		for _, list := range p.berth.resourceLists() {
			host.Equal(h, list.GroupVersion+" is taken for unserved", inUnservedGroup("get "+list.GroupVersion), false)
		}
		host.Equal(h, "differences in the bindings", strings.Join(differences(p.kubernetes.groupBindings(), p.berth.groupBindings()), "; "),
			"system:public-info-viewer for system:unauthenticated: system:public-info-viewer | -")
	})
}

// groupBindings has the role that each ClusterRoleBinding gives to a group. Kubernetes binds its own programs as users and accounts.
func (s *server) groupBindings() answer {
	result := answer{}
	for _, binding := range fetch[rbacv1.ClusterRoleBindingList](s, rbacPath+"/clusterrolebindings").Items {
		for _, subject := range binding.Subjects {
			if subject.Kind == rbacv1.GroupKind {
				result[binding.Name+" for "+subject.Name] = binding.RoleRef.Name
			}
		}
	}
	return result
}
