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
	"berth/internal/controller/workload"
)

// ledger holds the sums that a choice needs, so that none has to go through all pods.
type ledger struct {
	// sites has every node name in use. Pods can be bound to a node that does not exist.
	sites map[string]*site
	// nodes are the sites that have a Node, in the order of their names.
	nodes []*site
	// crowds are by namespace and key. opinionated are those of them with pod affinity or anti-affinity.
	crowds      map[string]map[string]*crowd
	opinionated map[string]*crowd
	// replicas counts each controller's pods, but not the terminating ones.
	replicas   map[types.UID]map[*site]int
	namespaces map[string]labels.Set
}

// site is a node with the sums of its pods.
type site struct {
	name string
	// node is nil while there is no such Node.
	node              *v1.Node
	allocatable, used amounts
	// taints include those that the node's conditions call for, which it gets only a moment later.
	taints []v1.Taint
	images map[string]bool
	ports  map[v1.ContainerPort]int
}

// crowd is the pods that look alike to every selector, and have the same terms.
type crowd struct {
	namespace string
	labels    labels.Set
	terms     []term
	// present counts all of them, and staying those that are not terminating.
	present, staying map[*site]int
}

// footprint is what a pod adds to the ledger.
type footprint struct {
	pod      *v1.Pod
	requests amounts
	ports    []v1.ContainerPort
	owner    types.UID
	crowdKey string
}

func footprintOf(pod *v1.Pod) footprint {
	f := footprint{pod: pod, requests: amountsOf(podspec.Requests(&pod.Spec)), ports: podspec.HostPorts(&pod.Spec), owner: ownerOf(pod)}
	f.requests.pods = 1
	f.crowdKey = fmt.Sprint(pod.Namespace, " ", labels.Set(pod.Labels))
	if affinity := pod.Spec.Affinity; affinity != nil {
		f.crowdKey += " " + affinity.PodAffinity.String() + affinity.PodAntiAffinity.String()
	}
	return f
}

func ownerOf(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

func newLedger() ledger {
	return ledger{
		sites: map[string]*site{}, crowds: map[string]map[string]*crowd{}, opinionated: map[string]*crowd{},
		replicas: map[types.UID]map[*site]int{}, namespaces: map[string]labels.Set{},
	}
}

func (l *ledger) site(name string) *site {
	if l.sites[name] == nil {
		l.sites[name] = &site{name: name, ports: map[v1.ContainerPort]int{}}
	}
	return l.sites[name]
}

func (l *ledger) dropIfUnused(s *site) {
	if s.node == nil && s.used.pods == 0 {
		delete(l.sites, s.name)
	}
}

// setNode takes nil for a node that is gone. It reports whether the change can alter where a pod fits.
func (l *ledger) setNode(name string, node *v1.Node) (matters bool) {
	s := l.site(name)
	at, listed := slices.BinarySearchFunc(l.nodes, name, func(s *site, name string) int { return cmp.Compare(s.name, name) })
	if node == nil {
		if s.node = nil; listed {
			l.nodes = slices.Delete(l.nodes, at, at+1)
		}
		l.dropIfUnused(s)
		return listed
	}
	if !listed {
		l.nodes = slices.Insert(l.nodes, at, s)
	}
	old := *s
	s.node, s.allocatable, s.taints, s.images = node, amountsOf(node.Status.Allocatable), workload.ConditionTaints(node), map[string]bool{}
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
func (l *ledger) count(f footprint, node string, sign int) {
	s, staying := l.site(node), f.pod.DeletionTimestamp == nil
	s.used.add(f.requests, sign)
	for _, port := range f.ports {
		adjust(s.ports, port, sign)
	}
	if f.owner != "" && staying {
		if l.replicas[f.owner] == nil {
			l.replicas[f.owner] = map[*site]int{}
		}
		if adjust(l.replicas[f.owner], s, sign); len(l.replicas[f.owner]) == 0 {
			delete(l.replicas, f.owner)
		}
	}
	c := l.crowd(f)
	if staying {
		adjust(c.staying, s, sign)
	}
	if adjust(c.present, s, sign); len(c.present) == 0 {
		delete(l.opinionated, f.crowdKey)
		if delete(l.crowds[c.namespace], f.crowdKey); len(l.crowds[c.namespace]) == 0 {
			delete(l.crowds, c.namespace)
		}
	}
	l.dropIfUnused(s)
}

func (l *ledger) crowd(f footprint) *crowd {
	namespace := f.pod.Namespace
	if c := l.crowds[namespace][f.crowdKey]; c != nil {
		return c
	}
	c := &crowd{namespace: namespace, labels: f.pod.Labels, terms: termsOf(f.pod), present: map[*site]int{}, staying: map[*site]int{}}
	if l.crowds[namespace] == nil {
		l.crowds[namespace] = map[string]*crowd{}
	}
	if l.crowds[namespace][f.crowdKey] = c; len(c.terms) > 0 {
		l.opinionated[f.crowdKey] = c
	}
	return c
}
