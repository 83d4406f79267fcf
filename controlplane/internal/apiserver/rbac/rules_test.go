package rbac

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

func TestRuleAllows(t *testing.T) {
	get := func(written, name string) authorizer.AttributesRecord {
		resource, subresource, _ := strings.Cut(written, "/")
		return authorizer.AttributesRecord{Verb: "get", Resource: resource, Subresource: subresource, Name: name, ResourceRequest: true}
	}
	getPath := func(path string) authorizer.AttributesRecord {
		return authorizer.AttributesRecord{Verb: "get", Path: path}
	}
	named := func(name string) rbacv1.PolicyRule {
		rule := allow("get", "", "pods")
		rule.ResourceNames = []string{name}
		return rule
	}
	for name, test := range map[string]struct {
		rule    rbacv1.PolicyRule
		request authorizer.AttributesRecord
		want    bool
	}{
		"the same words":                      {allow("get", "", "pods"), get("pods", ""), true},
		"another verb":                        {allow("list", "", "pods"), get("pods", ""), false},
		"another group":                       {allow("get", "apps", "pods"), get("pods", ""), false},
		"a subresource by its parent":         {allow("get", "", "pods"), get("pods/exec", "a"), false},
		"a parent by its subresource":         {allow("get", "", "pods/log"), get("pods", "a"), false},
		"a subresource by the wildcard":       {allow("*", "*", "*"), get("pods/exec", "a"), true},
		"one subresource of every resource":   {allow("get", "", "*/scale"), get("pods/scale", "a"), true},
		"no wildcard in place of subresource": {allow("get", "", "pods/*"), get("pods/log", "a"), false},
		"the named object":                    {named("a"), get("pods", "a"), true},
		"no name":                             {named("a"), get("pods", ""), false},
		"no wildcard among names":             {named("*"), get("pods", "a"), false},
		"a path by a resource's wildcard":     {allow("*", "*", "*"), getPath("/a"), false},
		"a resource by a path's wildcard":     {allowPaths("*", "*"), get("pods", ""), false},
		"below a prefix":                      {allowPaths("get", "/a/*"), getPath("/a/b/c"), true},
		"above a prefix":                      {allowPaths("get", "/a/*"), getPath("/a"), false},
		"below a plain path":                  {allowPaths("get", "/a"), getPath("/a/b"), false},
	} {
		if got := ruleAllows(test.rule, test.request); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestNamesCaller(t *testing.T) {
	caller := &user.DefaultInfo{Name: "system:serviceaccount:north:robot", Groups: []string{"staff"}}
	for _, test := range []struct {
		subject   rbacv1.Subject
		namespace string
		want      bool
	}{
		{rbacv1.Subject{Kind: "User", Name: caller.Name}, "", true},
		{rbacv1.Subject{Kind: "User", Name: "staff"}, "", false},
		{rbacv1.Subject{Kind: "User", Name: "*"}, "", false},
		{rbacv1.Subject{Kind: "Group", Name: "staff"}, "", true},
		{rbacv1.Subject{Kind: "Group", Name: caller.Name}, "", false},
		{rbacv1.Subject{Kind: "ServiceAccount", Name: "robot"}, "north", true},
		{rbacv1.Subject{Kind: "ServiceAccount", Name: "robot"}, "south", false},
		{rbacv1.Subject{Kind: "ServiceAccount", Name: "robot"}, "", false},
		{rbacv1.Subject{Kind: "ServiceAccount", Name: "robot", Namespace: "north"}, "south", true},
		{rbacv1.Subject{Kind: "ServiceAccount", Name: "robot", Namespace: "south"}, "north", false},
	} {
		if got := namesCaller([]rbacv1.Subject{test.subject}, test.namespace, caller); got != test.want {
			t.Errorf("%+v in %q: got %t", test.subject, test.namespace, got)
		}
	}
}
