package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/component-helpers/auth/rbac/validation"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	rbacapi "berth/internal/api/rbac"
)

const (
	read  = "get list watch"
	write = "create update patch delete deletecollection"

	aggregateTo = "rbac.authorization.k8s.io/aggregate-to-"
)

// allow takes lists that are separated by spaces.
func allow(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
}

func allowPaths(verb, paths string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{verb}, NonResourceURLs: strings.Fields(paths)}
}

func withStatus(resources string) (both string) {
	for resource := range strings.FieldsSeq(resources) {
		both += " " + resource + " " + resource + "/status"
	}
	return both
}

func builtInMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        name,
		Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

func role(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: builtInMeta(name), Rules: rules}
}

func partOf(aggregate string, part *rbacv1.ClusterRole) *rbacv1.ClusterRole {
	part.Labels[aggregateTo+aggregate] = "true"
	return part
}

func aggregateRole(name string) *rbacv1.ClusterRole {
	selector := metav1.LabelSelector{MatchLabels: map[string]string{aggregateTo + name: "true"}}
	return &rbacv1.ClusterRole{ObjectMeta: builtInMeta(name), AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{selector}}}
}

// BuiltInRoles are those of Kubernetes' that people and applications bind. Their rights are the same, but for the groups extensions and resource.k8s.io.
// The roles of its own controllers and nodes are left out, as Berth's do not go by roles.
func BuiltInRoles() []*rbacv1.ClusterRole {
	const signer = "system:certificates.k8s.io:kube-apiserver-client-approver"
	approve := allow("approve", "certificates.k8s.io", "signers")
	approve.ResourceNames = []string{"kubernetes.io/kube-apiserver-client"}
	roles := []*rbacv1.ClusterRole{
		role("cluster-admin", allow("*", "*", "*"), allowPaths("*", "*")),
		aggregateRole("admin"),
		partOf("admin", aggregateRole("edit")),
		partOf("edit", aggregateRole("view")),
		partOf("admin", role("system:aggregate-to-admin",
			allow("create", "authorization.k8s.io", "localsubjectaccessreviews"), allow(read+" "+write, rbacv1.GroupName, "roles rolebindings"))),
		partOf("edit", role("system:aggregate-to-edit", editRules()...)),
		partOf("view", role("system:aggregate-to-view", viewRules()...)),
		partOf("view", role("system:aggregated-metrics-reader", allow(read, "metrics.k8s.io", "pods nodes"))),
		role("system:discovery", allowPaths("get", "/api /api/* /apis /apis/* /openapi /openapi/* /version /version/ /healthz /livez /readyz")),
		role("system:public-info-viewer", allowPaths("get", "/version /version/ /healthz /livez /readyz")),
		role("system:basic-user",
			allow("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"), allow("create", "authentication.k8s.io", "selfsubjectreviews")),
		role("system:auth-delegator", allow("create", "authentication.k8s.io", "tokenreviews"), allow("create", "authorization.k8s.io", "subjectaccessreviews")),
		role("system:service-account-issuer-discovery",
			allowPaths("get", "/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/")),
		role("system:monitoring", allowPaths("get", "/metrics /metrics/slis /healthz /healthz/* /livez /livez/* /readyz /readyz/*"), allow("get", "", "nodes/metrics")),
		role("system:kubelet-api-admin", allow(read+" proxy", "", "nodes"), allow("*", "", "nodes/proxy nodes/metrics nodes/stats nodes/log nodes/pods nodes/healthz nodes/configz")),
		role(signer, approve),
	}
	// They come with their rules, so that they hold from the first request.
	for _, aggregate := range roles {
		if aggregate.AggregationRule != nil {
			aggregate.Rules = AggregatedRules(aggregate, roles)
		}
	}
	return roles
}

// ExtensionAuthentication is the ConfigMap in kube-system that tells extension API servers whom to trust.
const ExtensionAuthentication = "extension-apiserver-authentication"

// ExtensionAuthenticationReader is the Role that those servers bind.
func ExtensionAuthenticationReader() *rbacv1.Role {
	rule := allow(read, "", "configmaps")
	rule.ResourceNames = []string{ExtensionAuthentication}
	reader := &rbacv1.Role{ObjectMeta: builtInMeta(ExtensionAuthentication + "-reader"), Rules: []rbacv1.PolicyRule{rule}}
	reader.Namespace = metav1.NamespaceSystem
	return reader
}

func viewRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow(read, "", withStatus("namespaces pods services persistentvolumeclaims replicationcontrollers resourcequotas")),
		allow(read, "", "pods/log replicationcontrollers/scale configmaps endpoints serviceaccounts events limitranges bindings"),
		allow(read, "apps", withStatus("deployments replicasets statefulsets daemonsets")+" deployments/scale replicasets/scale statefulsets/scale controllerrevisions"),
		allow(read, "autoscaling", withStatus("horizontalpodautoscalers")),
		allow(read, "batch", withStatus("jobs cronjobs")),
		allow(read, "discovery.k8s.io", "endpointslices"),
		allow(read, "networking.k8s.io", withStatus("ingresses")+" networkpolicies"),
		allow(read, "policy", withStatus("poddisruptionbudgets")),
	}
}

func editRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow(read+" "+write, "", "secrets pods/exec pods/attach pods/portforward pods/proxy services/proxy"),
		allow(write, "", "pods services persistentvolumeclaims replicationcontrollers replicationcontrollers/scale configmaps serviceaccounts events"),
		allow("create", "", "pods/eviction serviceaccounts/token"),
		allow("impersonate", "", "serviceaccounts"),
		allow(write, "apps", "deployments deployments/scale deployments/rollback replicasets replicasets/scale statefulsets statefulsets/scale daemonsets"),
		allow(write, "autoscaling", "horizontalpodautoscalers"),
		allow(write, "batch", "jobs cronjobs"),
		allow(read+" "+write, "coordination.k8s.io", "leases"),
		allow(write, "networking.k8s.io", "ingresses networkpolicies"),
		allow(write, "policy", "poddisruptionbudgets"),
	}
}

// BuiltInBindings each have the name of their role. None is for anonymous callers, who get only the health checks.
func BuiltInBindings() []*rbacv1.ClusterRoleBinding {
	bind := func(role, group string) *rbacv1.ClusterRoleBinding {
		return &rbacv1.ClusterRoleBinding{
			ObjectMeta: builtInMeta(role),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: rbacapi.KindClusterRole, Name: role},
			Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}},
		}
	}
	return []*rbacv1.ClusterRoleBinding{
		bind("cluster-admin", user.SystemPrivilegedGroup),
		bind("system:discovery", user.AllAuthenticated),
		bind("system:public-info-viewer", user.AllAuthenticated),
		bind("system:basic-user", user.AllAuthenticated),
		bind("system:service-account-issuer-discovery", serviceaccount.AllServiceAccountsGroup),
		bind("system:monitoring", user.MonitoringGroup),
	}
}

// Repaired returns a stored role or binding with what it lacks of the built-in one, or nil if it is to stay as it is.
func Repaired(stored, builtIn catalog.Object) catalog.Object {
	if stored.GetAnnotations()[rbacv1.AutoUpdateAnnotationKey] == "false" {
		return nil
	}
	repaired := stored.DeepCopyObject().(catalog.Object)
	repaired.SetLabels(labels.Merge(builtIn.GetLabels(), stored.GetLabels()))
	switch repaired := repaired.(type) {
	case *rbacv1.ClusterRole:
		if repaired.AggregationRule == nil {
			_, missing := validation.Covers(repaired.Rules, builtIn.(*rbacv1.ClusterRole).Rules)
			repaired.Rules = append(repaired.Rules, missing...)
		}
	case *rbacv1.Role:
		_, missing := validation.Covers(repaired.Rules, builtIn.(*rbacv1.Role).Rules)
		repaired.Rules = append(repaired.Rules, missing...)
	case *rbacv1.ClusterRoleBinding:
		// One that names another role is somebody's own, and its rights must not go to more subjects.
		binding := builtIn.(*rbacv1.ClusterRoleBinding)
		if repaired.RoleRef == binding.RoleRef && !slices.Contains(repaired.Subjects, binding.Subjects[0]) {
			repaired.Subjects = append(repaired.Subjects, binding.Subjects[0])
		}
	}
	if apifield.Equal(repaired, stored) {
		return nil
	}
	return repaired
}
