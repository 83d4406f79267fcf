// Package desired is what the pod sources tell the rest of the agent.
package desired

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Source names, as the kubelet spells them. They are stored in container labels.
const (
	SourceFile = "file"
	SourceHTTP = "http"
	SourceAPI  = "api"
	// SourceLocal is Berth's own name, for the pods of the workloads in the node's manifests.
	SourceLocal = "local"
	// NoSource is that of a pod whose labels are lost.
	NoSource = ""
)

// SourceAnnotation holds the name of the source that a pod came from.
const SourceAnnotation = "kubernetes.io/config.source"

// SourceOf names the source that a pod came from.
func SourceOf(pod *v1.Pod) string { return pod.Annotations[SourceAnnotation] }

// Assigned reports whether a pod came from the API server.
func Assigned(pod *v1.Pod) bool { return pod != nil && SourceOf(pod) == SourceAPI }

// Local reports whether a pod is of a workload in the node's manifests.
func Local(pod *v1.Pod) bool { return pod != nil && SourceOf(pod) == SourceLocal }

// Static reports whether a pod is neither assigned nor local. Those have a stored status, and never run again once they have ended.
func Static(pod *v1.Pod) bool { return pod == nil || StaticSource(SourceOf(pod)) }

// StaticSource is Static for the source that a pod's labels name.
func StaticSource(source string) bool { return source != SourceAPI && source != SourceLocal }

// ClusterName is that of a pod, or of its mirror pod, in a cluster. A local pod has its own name on the node, where its program may depend on it.
func ClusterName(pod *v1.Pod) string {
	if Local(pod) {
		return pod.Name + "-" + pod.Spec.NodeName
	}
	return pod.Name
}

// Terminal reports whether a phase is one that a pod of the API server never leaves.
func Terminal(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

// Ending reports whether the API server has a pod as deleted or finished.
func Ending(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil || Terminal(pod.Status.Phase) }

// FullName is NAMESPACE/NAME.
func FullName(pod *v1.Pod) string { return pod.Namespace + "/" + pod.Name }

// Outranks reports whether a pod of one source may take its name from a pod of another, or of the same.
// An assigned pod takes none: read from the node's cache, it may be the older of the two.
func Outranks(source, other string) bool {
	return source == SourceFile || (source == SourceHTTP && (other == SourceHTTP || other == SourceAPI))
}

// State is the merged desired state of all sources. Receivers must not change it.
type State struct {
	// Pods are defaulted, valid and unique by UID. The static ones come first, and only the others can repeat a name.
	// Of such a pod's status they hold its readiness gates' conditions, and its phase once that is terminal.
	Pods []Pod
	// Configs serve the static pods, by source. PodConfigs serve all others, and a static pod that has claims.
	Configs    map[string]*Config
	PodConfigs map[types.UID]*Config
	// ForceDeleted are the pods that have lately been deleted from the API server with a grace period of 0.
	ForceDeleted sets.Set[types.UID]
	// NotSynced has an entry for each source whose list of pods may be incomplete.
	NotSynced map[string]NotSynced
}

// SyncState is how much is known of a source that is not synced.
type SyncState int

const (
	// SourceUnknown means that State has nothing of the source, not even a last good copy.
	SourceUnknown SyncState = iota
	// SourceStale means that a last good copy stands in for the source, or that some of its files cannot be read.
	SourceStale
	// SourceAbsent marks a directory that has never been seen, or the API server of a node without a kubeconfig.
	// Both are normal on a node that uses other sources.
	SourceAbsent
)

// NotSynced describes a source whose list of pods may be incomplete.
type NotSynced struct {
	State  SyncState
	Reason string
	// Accounted are the pods whose absence from State.Pods nonetheless means that the source has removed them.
	Accounted sets.Set[types.UID]
}

// ConfigOf returns what a desired pod may refer to.
func (s State) ConfigOf(pod *v1.Pod) *Config {
	if config, own := s.PodConfigs[pod.UID]; own || !Static(pod) {
		return config
	}
	return s.Configs[SourceOf(pod)]
}

// Equal compares by revision, so it reads no pod and no object.
func (s State) Equal(other State) bool {
	samePod := func(a, b Pod) bool { return a.Revision() == b.Revision() }
	sameConfig := func(a, b *Config) bool { return a.Revision() == b.Revision() }
	sameSync := func(a, b NotSynced) bool {
		return a.State == b.State && a.Reason == b.Reason && a.Accounted.Equal(b.Accounted)
	}
	return slices.EqualFunc(s.Pods, other.Pods, samePod) &&
		maps.EqualFunc(s.Configs, other.Configs, sameConfig) &&
		maps.EqualFunc(s.PodConfigs, other.PodConfigs, sameConfig) &&
		s.ForceDeleted.Equal(other.ForceDeleted) &&
		maps.EqualFunc(s.NotSynced, other.NotSynced, sameSync)
}

// UnknownSource reports whether the pods of some source are wholly unknown, and why.
func (s State) UnknownSource() (reason string, found bool) {
	for _, name := range slices.Sorted(maps.Keys(s.NotSynced)) {
		if source := s.NotSynced[name]; source.State == SourceUnknown {
			return "source " + name + ": " + source.Reason, true
		}
	}
	return "", false
}

// Holds reports whether a pod that is not in Pods must be kept, and why.
// A pod without a source, of which only a folder or an address is left, is held by any source that exists and is not synced.
func (s State) Holds(source string, uid types.UID) (reason string, held bool) {
	for _, name := range slices.Sorted(maps.Keys(s.NotSynced)) {
		notSynced := s.NotSynced[name]
		if notSynced.Accounted.Has(uid) {
			return "", false
		}
		mayDefineIt := source == name || (source == NoSource && notSynced.State != SourceAbsent)
		if mayDefineIt && !held {
			reason, held = notSynced.Reason, true
		}
	}
	return reason, held
}

// IsCalled takes a name with or without the node's at its end.
func IsCalled(pod *v1.Pod, name string) bool {
	return pod.Name == name || ClusterName(pod) == name || pod.Name == name+"-"+pod.Spec.NodeName
}
