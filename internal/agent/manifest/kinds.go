package manifest

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/apps"
	"berth/internal/api/autoscaling"
	"berth/internal/api/batch"
	"berth/internal/api/catalog"
	"berth/internal/api/core"
	"berth/internal/api/discovery"
	"berth/internal/api/networking"
	"berth/internal/api/storage"
	"berth/internal/spelling"
)

// kind is one that a manifest can hold.
type kind struct {
	name, apiVersion string
	// define is nil for those that need no controller.
	define func() catalog.Resource
}

// kinds are in the order in which their objects are best created.
func kinds() []kind {
	return []kind{
		{"Pod", "v1", nil},
		{"ConfigMap", "v1", nil},
		{"Secret", "v1", nil},
		{"RuntimeClass", "node.k8s.io/v1", nil},
		{"Namespace", "v1", core.Namespaces},
		{"NetworkPolicy", "networking.k8s.io/v1", networking.NetworkPolicies},
		{"StorageClass", "storage.k8s.io/v1", storage.StorageClasses},
		{"PersistentVolume", "v1", core.PersistentVolumes},
		{"PersistentVolumeClaim", "v1", core.PersistentVolumeClaims},
		{"Service", "v1", core.Services},
		{"Endpoints", "v1", core.Endpoints},
		{"EndpointSlice", "discovery.k8s.io/v1", discovery.EndpointSlices},
		{"IngressClass", "networking.k8s.io/v1", networking.IngressClasses},
		{"Ingress", "networking.k8s.io/v1", networking.Ingresses},
		{"Deployment", "apps/v1", apps.Deployments},
		{"ReplicaSet", "apps/v1", apps.ReplicaSets},
		{"StatefulSet", "apps/v1", apps.StatefulSets},
		{"DaemonSet", "apps/v1", apps.DaemonSets},
		{"Job", "batch/v1", batch.Jobs},
		{"CronJob", "batch/v1", batch.CronJobs},
		{autoscaling.Kind, "autoscaling/v2", autoscaling.HorizontalPodAutoscalers},
	}
}

// isServedAs reports whether a manifest may have the kind in a version, which need not be the one that is stored.
func (k kind) isServedAs(apiVersion string) bool {
	if apiVersion == k.apiVersion || k.define == nil {
		return apiVersion == k.apiVersion
	}
	rules := k.define()
	return slices.ContainsFunc(rules.GroupVersions(), func(served schema.GroupVersion) bool { return served.String() == apiVersion })
}

// Rank orders kinds so that an object comes after those that it may use. It is -1 for a kind that no manifest holds.
func Rank(name string) int {
	return slices.IndexFunc(kinds(), func(k kind) bool { return k.name == name })
}

// ignoredKind says why objects of some kinds have no effect on a lone machine.
type ignoredKind struct {
	// names are separated by spaces.
	names, reason string
	// missed means that the user may count on the effect, and so gets a warning.
	missed bool
}

func ignoredKinds() []ignoredKind {
	return []ignoredKind{
		{"ServiceAccount Role RoleBinding ClusterRole ClusterRoleBinding CustomResourceDefinition APIService " +
			"ValidatingWebhookConfiguration MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding " +
			"FlowSchema PriorityLevelConfiguration Lease", "it needs an API server", false},
		{"PodDisruptionBudget", "nothing drains a lone machine", false},
		{"PriorityClass", "no pod is stopped to free capacity for another", false},
		{"ResourceQuota LimitRange", "each pod has only its own requests and limits", true},
	}
}

// Ignored is an object that is left out, and does not spoil its manifest.
type Ignored struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Missed means that the user may count on its effect.
	Missed bool `json:"missed,omitempty"`
	Line   int  `json:"line,omitempty"`
}

func (i Ignored) String() string { return i.Kind + " " + i.Name + " is ignored: " + i.Reason }

// whyIgnored is for a kind that is not among kinds. One that Kubernetes does not have is taken for a mistake,
// as a misspelt Deployment would otherwise be removed.
func whyIgnored(header metav1.TypeMeta) (_ ignoredKind, ignored bool) {
	for _, candidate := range ignoredKinds() {
		if slices.Contains(strings.Fields(candidate.names), header.Kind) {
			return candidate, true
		}
	}
	group := header.GroupVersionKind().Group
	custom := strings.Contains(group, ".") && !slices.ContainsFunc(kinds(), func(k kind) bool { return strings.HasPrefix(k.apiVersion, group+"/") })
	return ignoredKind{reason: "its kind needs a controller that Berth does not have", missed: true}, custom
}

func suggestKind(name string) string {
	var names []string
	for _, k := range kinds() {
		names = append(names, k.name)
	}
	remedy := "a manifest holds " + strings.Join(names, ", ") + " or a List of them"
	for _, ignored := range ignoredKinds() {
		names = append(names, strings.Fields(ignored.names)...)
	}
	return spelling.Suggest(name, names, remedy)
}

// helmHookAnnotation lists when Helm creates an object. helm template prints them all.
const helmHookAnnotation = "helm.sh/hook"

// isForOtherHooks reports whether Helm would create an object only for a test, a rollback or a deletion.
func isForOtherHooks(hooks string) bool {
	return hooks != "" && !strings.Contains(hooks, "-install") && !strings.Contains(hooks, "-upgrade")
}
