package rbac

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
)

func TestAggregatesThatSelectEachOtherKeepNoStaleRule(t *testing.T) {
	first, second := partOf("second", aggregateRole("first")), partOf("first", aggregateRole("second"))
	second.Rules = []rbacv1.PolicyRule{allow("get", "", "secrets")}
	pods := allow("get", "", "pods")
	all := []*rbacv1.ClusterRole{first, second, partOf("second", role("a", pods)), partOf("first", role("b", pods)), role("c", allow("get", "", "nodes"))}
	if got := AggregatedRules(first, all); !apifield.Equal(got, []rbacv1.PolicyRule{pods}) {
		t.Errorf("got %v, want only %v", got, pods)
	}
}

func TestRepaired(t *testing.T) {
	pods, nodes := allow("get", "", "pods"), allow("get", "", "nodes")
	pinned := role("a")
	pinned.Annotations[rbacv1.AutoUpdateAnnotationKey] = "false"
	binding := BuiltInBindings()[0]
	emptied := binding.DeepCopy()
	emptied.Subjects = nil
	foreign := emptied.DeepCopy()
	foreign.RoleRef.Name = "other"
	for name, test := range map[string]struct{ stored, builtIn, want catalog.Object }{
		"a role with more":          {role("a", nodes, pods), role("a", pods), nil},
		"a role that lacks a right": {role("a", nodes), role("a", pods), role("a", nodes, pods)},
		"a role that is pinned":     {pinned, role("a", pods), nil},
		"an emptied binding":        {emptied, binding, binding},
		"a binding of another role": {foreign, binding, nil},
	} {
		if got := Repaired(test.stored, test.builtIn); !apifield.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
