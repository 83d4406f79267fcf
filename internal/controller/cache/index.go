package cache

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// term is one value of one index.
type term struct {
	index byte
	value string
}

const (
	byNamespace = iota
	byOwner
	// uncontrolled is by namespace, of the objects that no controller owns.
	uncontrolled
	byNode
	byLabel
	bySelector
	byClaim
	byVolume
)

func termsOf(object Object) []term {
	terms := []term{{byNamespace, object.GetNamespace()}}
	for _, owner := range object.GetOwnerReferences() {
		terms = append(terms, term{byOwner, string(owner.UID)})
	}
	if metav1.GetControllerOfNoCopy(object) == nil {
		terms = append(terms, term{uncontrolled, object.GetNamespace()})
	}
	if pod, isPod := object.(*v1.Pod); isPod {
		terms = append(terms, term{byNode, pod.Spec.NodeName})
	}
	return slices.Concat(terms, labelTermsOf(object), volumeTermsOf(object))
}

func labelTerm(index byte, namespace, key, value string) term {
	return term{index, namespace + " " + key + "=" + value}
}

// labelTermsOf lets a Service find its pods, and a pod its Services, without a scan of the namespace.
func labelTermsOf(object Object) (terms []term) {
	switch object := object.(type) {
	case *v1.Pod:
		for key, value := range object.Labels {
			terms = append(terms, labelTerm(byLabel, object.Namespace, key, value))
		}
	case *v1.Service:
		for key, value := range object.Spec.Selector {
			terms = append(terms, labelTerm(bySelector, object.Namespace, key, value))
		}
	}
	return terms
}
