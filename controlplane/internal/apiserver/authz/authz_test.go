package authz

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth/internal/trust"
)

func get(caller user.DefaultInfo, resource string) authorizer.AttributesRecord {
	return authorizer.AttributesRecord{User: &caller, Verb: "get", Resource: resource, Name: "a", ResourceRequest: true}
}

func nodeUser() user.DefaultInfo {
	return user.DefaultInfo{Name: trust.NodeUserPrefix + "a", Groups: []string{trust.NodeGroup}}
}

func TestEachAuthorizerAnswersOnlyForItsOwnCallers(t *testing.T) {
	callers := map[string]user.DefaultInfo{
		"node":  nodeUser(),
		"token": {Name: "berth:token:a", Extra: map[string][]string{"berth.io/token": {"a"}}},
		"other": {Name: "jane", Groups: []string{user.AllAuthenticated}},
	}
	for own, authorize := range map[string]authorizer.AuthorizerFunc{"node": Nodes{}.Authorize, "token": authorizeJoinToken} {
		for name, caller := range callers {
			want := authorizer.DecisionNoOpinion
			if name == own {
				want = authorizer.DecisionDeny
			}
			if decision, _, err := authorize(t.Context(), get(caller, "namespaces")); decision != want || err != nil {
				t.Errorf("the authorizer for %s gives %s the decision %v, %v", own, name, decision, err)
			}
		}
	}
}

type unreachableBindings struct{}

func (unreachableBindings) Holds(context.Context, string, string) (bool, error) {
	return false, errors.New("etcd does not answer")
}

// An agent must be able to tell an outage, which is a 500, from the loss of its name.
func TestAnOutageIsReportedAsAnErrorAndAllowsNothing(t *testing.T) {
	union, err := New(Nodes{NameBindings: unreachableBindings{}}, func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
		return authorizer.DecisionAllow, "", nil
	})
	if err != nil {
		t.Fatal(err)
	}
	node := nodeUser()
	node.Extra = map[string][]string{"berth.io/key": {"key"}}
	if decision, _, err := union.Authorize(t.Context(), get(node, "nodes")); decision == authorizer.DecisionAllow || err == nil {
		t.Errorf("got %v, %v", decision, err)
	}
}
