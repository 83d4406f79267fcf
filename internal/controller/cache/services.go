package cache

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// PodsOf lists the pods that a Service selects. One without a selector has none.
func (s *State) PodsOf(service *v1.Service) []*v1.Pod {
	candidates := s.Pods.sorted(func() (fewest map[Key]*v1.Pod) {
		for key, value := range service.Spec.Selector {
			pods := s.Pods.indexes[labelTerm(byLabel, service.Namespace, key, value)]
			if len(pods) == 0 {
				return nil
			}
			if fewest == nil || len(pods) < len(fewest) {
				fewest = pods
			}
		}
		return fewest
	})
	return slices.DeleteFunc(candidates, func(pod *v1.Pod) bool { return !selects(service, pod) })
}

// ServicesOf lists the Services that select a pod.
func (s *State) ServicesOf(pod *v1.Pod) []*v1.Service {
	return s.Services.sorted(func() map[Key]*v1.Service {
		found := map[Key]*v1.Service{}
		for label, value := range pod.Labels {
			for key, service := range s.Services.indexes[labelTerm(bySelector, pod.Namespace, label, value)] {
				if selects(service, pod) {
					found[key] = service
				}
			}
		}
		return found
	})
}

func selects(service *v1.Service, pod *v1.Pod) bool {
	return labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}
