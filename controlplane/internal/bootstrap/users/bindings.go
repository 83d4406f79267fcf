package users

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/auth/rbac/validation"
	podsecurity "k8s.io/pod-security-admission/api"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/rbac"
	"berth/internal/api/catalog"
	rbacapi "berth/internal/api/rbac"
)

// Writer is registry.Direct.
type Writer interface {
	Create(ctx context.Context, resource schema.GroupResource, object catalog.Object) (runtime.Object, error)
	Delete(ctx context.Context, resource schema.GroupResource, key types.NamespacedName, options *metav1.DeleteOptions) error
}

// Bindings gives each user its role, by a binding with the name berth:user:NAME.
type Bindings struct {
	Stored lookup.Reader
	Writer Writer
	// PodSecurity is the level of a namespace whose labels name none.
	PodSecurity string
}

func placeOf(u User) (schema.GroupResource, types.NamespacedName) {
	key := types.NamespacedName{Namespace: u.Namespace, Name: "berth:user:" + u.Name}
	if u.Namespace == "" {
		return rbacv1.Resource("clusterrolebindings"), key
	}
	return rbacv1.Resource("rolebindings"), key
}

// plan takes a ClusterRole before a Role of the same name, which any of the namespace's administrators could have written.
func (b Bindings) plan(ctx context.Context, u User) (binding catalog.Object, warnings []string, err error) {
	namespaces, err := lookup.List[*v1.Namespace](ctx, b.Stored, "", true)
	if err != nil {
		return nil, nil, err
	}
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: rbacapi.KindClusterRole, Name: u.Role}
	if u.Namespace != "" {
		namespaces = slices.DeleteFunc(namespaces, func(namespace *v1.Namespace) bool { return namespace.Name != u.Namespace })
		if len(namespaces) == 0 {
			return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("there is no namespace %q; create it first", u.Namespace))
		}
	}
	policy := rbac.Policy{Stored: b.Stored}
	rules, err := policy.RulesOf(ctx, role, u.Namespace, true)
	if apierrors.IsNotFound(err) && u.Namespace != "" {
		role.Kind = rbacapi.KindRole
		rules, err = policy.RulesOf(ctx, role, u.Namespace, true)
	}
	if apierrors.IsNotFound(err) {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("there is no role %q; use view, edit, admin, cluster-admin or one of your own", u.Role))
	}
	if err != nil {
		return nil, nil, err
	}
	_, key := placeOf(u)
	meta := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: u.Name}}
	binding = &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}
	if u.Namespace != "" {
		binding = &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}
	}
	return binding, b.warnOfRoot(u, rules, namespaces), nil
}

// warnOfRoot tells of a role that looks limited, and yet can start a privileged pod on any node.
func (b Bindings) warnOfRoot(u User, rules []rbacv1.PolicyRule, namespaces []*v1.Namespace) []string {
	may := func(verb, resource string) bool {
		parsed := schema.ParseGroupResource(resource)
		covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{{Verbs: []string{verb}, APIGroups: []string{parsed.Group}, Resources: []string{parsed.Resource}}})
		return covered
	}
	mayCreate := func(resource string) bool { return may("create", resource) }
	makesPods := slices.ContainsFunc(strings.Fields("pods replicationcontrollers deployments.apps replicasets.apps statefulsets.apps daemonsets.apps jobs.batch cronjobs.batch"), mayCreate)
	open := slices.IndexFunc(namespaces, func(namespace *v1.Namespace) bool {
		return cmp.Or(namespace.Labels[podsecurity.EnforceLevelLabel], b.PodSecurity) == string(podsecurity.LevelPrivileged)
	})
	switch {
	case !makesPods, u.Role == "cluster-admin" && u.Namespace == "":
		return nil
	case may("update", "namespaces") || may("patch", "namespaces"):
		return []string{u.Name + " can change a namespace's Pod Security level, and so become root on every node. The roles edit and admin cannot."}
	case u.Namespace == "" && b.PodSecurity == string(podsecurity.LevelPrivileged):
		return []string{u.Name + " can run privileged pods in any namespace without a Pod Security label, and so become root on every node. " +
			"To prevent that, set pod-security-default: baseline in the server's configuration, or give the role in one --namespace."}
	case open < 0:
		return nil
	}
	name := namespaces[open].Name
	return []string{fmt.Sprintf("%s can run privileged pods in namespace %s, and so become root on every node. To prevent that: kubectl label --overwrite namespace %s %s=baseline",
		u.Name, name, name, podsecurity.EnforceLevelLabel)}
}

// put replaces a binding that an earlier user of that name has left.
func (b Bindings) put(ctx context.Context, u User, binding catalog.Object) error {
	if err := b.remove(ctx, u); err != nil {
		return err
	}
	resource, _ := placeOf(u)
	_, err := b.Writer.Create(ctx, resource, binding)
	return err
}

func (b Bindings) remove(ctx context.Context, u User) error {
	resource, key := placeOf(u)
	if err := b.Writer.Delete(ctx, resource, key, &metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
