package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// clusterCache holds the sums that a scheduling cycle needs, so that none has to go through all pods.
type clusterCache struct {
	// nodeInfos has every node name in use. Pods can be bound to a node that does not exist.
	nodeInfos map[string]*nodeInfo
	// nodes are the nodeInfos that have a Node, in the order of their names.
	nodes []*nodeInfo
	// podGroups are by namespace and key. withAffinity are those of them with pod affinity or anti-affinity.
	podGroups    map[string]map[string]*podGroup
	withAffinity map[string]*podGroup
	// replicas counts each controller's pods, but not the terminating ones.
	replicas   map[types.UID]map[*nodeInfo]int
	namespaces map[string]labels.Set
	storageCache
}

// nodeInfo is a node with the sums of its pods.
type nodeInfo struct {
	name string
	// node is nil while there is no such Node.
	node              *v1.Node
	allocatable, used resources
	// taints include those that the node's conditions call for, which it gets only a moment later.
	taints []v1.Taint
	images map[string]bool
	ports  map[v1.ContainerPort]int
}

// podGroup holds the pods that are the same to every selector, and have the same terms.
type podGroup struct {
	namespace string
	labels    labels.Set
	terms     []term
	// present counts all of them, and notTerminating those that are not terminating.
	present, notTerminating map[*nodeInfo]int
}

// podInfo is what a pod adds to the cache.
type podInfo struct {
	pod      *v1.Pod
	requests resources
	ports    []v1.ContainerPort
	owner    types.UID
	groupKey string
	claims   []cache.Key
}

func podInfoOf(pod *v1.Pod) podInfo {
	f := podInfo{pod: pod, requests: resourcesOf(podspec.Held(pod)), ports: podspec.HostPorts(&pod.Spec), owner: ownerOf(pod)}
	f.requests.pods = 1
	for _, name := range podspec.ClaimNames(pod) {
		f.claims = append(f.claims, cache.Key{Namespace: pod.Namespace, Name: name})
	}
	f.groupKey = fmt.Sprint(pod.Namespace, " ", labels.Set(pod.Labels))
	if affinity := pod.Spec.Affinity; affinity != nil {
		f.groupKey += " " + affinity.PodAffinity.String() + affinity.PodAntiAffinity.String()
	}
	return f
}

func ownerOf(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

func newClusterCache() clusterCache {
	return clusterCache{
		nodeInfos:    map[string]*nodeInfo{},
		podGroups:    map[string]map[string]*podGroup{},
		withAffinity: map[string]*podGroup{},
		replicas:     map[types.UID]map[*nodeInfo]int{},
		namespaces:   map[string]labels.Set{},
		storageCache: newStorageCache(),
	}
}

func (l *clusterCache) nodeInfoFor(name string) *nodeInfo {
	if l.nodeInfos[name] == nil {
		l.nodeInfos[name] = &nodeInfo{name: name, ports: map[v1.ContainerPort]int{}}
	}
	return l.nodeInfos[name]
}

func (l *clusterCache) dropIfUnused(s *nodeInfo) {
	if s.node == nil && s.used.pods == 0 {
		delete(l.nodeInfos, s.name)
	}
}

// setNode takes nil for a node that is gone. It reports whether the change can alter where a pod fits.
func (l *clusterCache) setNode(name string, node *v1.Node) (matters bool) {
	s := l.nodeInfoFor(name)
	at, listed := slices.BinarySearchFunc(l.nodes, name, func(s *nodeInfo, name string) int { return cmp.Compare(s.name, name) })
	if node == nil {
		s.node = nil
		if listed {
			l.nodes = slices.Delete(l.nodes, at, at+1)
		}
		l.dropIfUnused(s)
		return listed
	}
	if !listed {
		l.nodes = slices.Insert(l.nodes, at, s)
	}
	old := *s
	s.node = node
	s.allocatable = resourcesOf(node.Status.Allocatable)
	s.taints = workload.ConditionTaints(node)
	s.images = map[string]bool{}
	s.taints = append(s.taints, node.Spec.Taints...)
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			s.images[fullImageName(name)] = true
		}
	}
	sameTaint := func(a, b v1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }
	return !listed || !maps.Equal(old.node.Labels, node.Labels) || !slices.EqualFunc(old.taints, s.taints, sameTaint) || !old.allocatable.equal(s.allocatable)
}

// fullImageName gives "nginx" and "docker.io/library/nginx:latest" one name.
func fullImageName(image string) string {
	if named, err := reference.ParseDockerRef(image); err == nil {
		return named.String()
	}
	return image
}

// count adds a pod to a node, or with a sign of -1 takes it off.
func (l *clusterCache) count(f podInfo, node string, sign int) {
	s := l.nodeInfoFor(node)
	notTerminating := f.pod.DeletionTimestamp == nil
	s.used.add(f.requests, sign)
	for _, port := range f.ports {
		adjust(s.ports, port, sign)
	}
	if f.owner != "" && notTerminating {
		adjustOn(l.replicas, f.owner, s, sign)
	}
	for _, claim := range f.claims {
		adjustOn(l.claimUsers, claim, s, sign)
	}
	c := l.podGroupFor(f)
	if notTerminating {
		adjust(c.notTerminating, s, sign)
	}
	adjust(c.present, s, sign)
	if len(c.present) == 0 {
		delete(l.withAffinity, f.groupKey)
		delete(l.podGroups[c.namespace], f.groupKey)
		if len(l.podGroups[c.namespace]) == 0 {
			delete(l.podGroups, c.namespace)
		}
	}
	l.dropIfUnused(s)
}

func adjustOn[K comparable](counts map[K]map[*nodeInfo]int, key K, s *nodeInfo, by int) {
	addTo(counts, key, s, counts[key][s]+by)
	if counts[key][s] == 0 {
		removeFrom(counts, key, s)
	}
}

func (l *clusterCache) podGroupFor(f podInfo) *podGroup {
	namespace := f.pod.Namespace
	if c := l.podGroups[namespace][f.groupKey]; c != nil {
		return c
	}
	c := &podGroup{namespace: namespace, labels: f.pod.Labels, terms: termsOf(f.pod), present: map[*nodeInfo]int{}, notTerminating: map[*nodeInfo]int{}}
	if l.podGroups[namespace] == nil {
		l.podGroups[namespace] = map[string]*podGroup{}
	}
	l.podGroups[namespace][f.groupKey] = c
	if len(c.terms) > 0 {
		l.withAffinity[f.groupKey] = c
	}
	return c
}
