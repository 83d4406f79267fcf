package interop

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

// resourceLists returns what a server offers in each version of each API group.
func (s *server) resourceLists() []metav1.APIResourceList {
	lists := []metav1.APIResourceList{fetch[metav1.APIResourceList](s, "/api/v1")}
	for _, group := range fetch[metav1.APIGroupList](s, "/apis").Groups {
		for _, version := range group.Versions {
			lists = append(lists, fetch[metav1.APIResourceList](s, "/apis/"+version.GroupVersion))
		}
	}
	return lists
}

// discovery has each resource as "VERSION NAME", and its verbs as "VERSION NAME verbs".
func (s *server) discovery() answer {
	result := answer{}
	for _, list := range s.resourceLists() {
		for _, r := range list.APIResources {
			key := list.GroupVersion + " " + r.Name
			result[key] = fmt.Sprintln(r.SingularName, r.Group, r.Version, r.Kind, r.Namespaced, r.ShortNames, r.Categories)
			result[key+" verbs"] = fmt.Sprint(slices.Sorted(slices.Values(r.Verbs)))
		}
	}
	return result
}

// compareDiscovery covers the kinds that Berth serves, with all their subresources.
func (p pair) compareDiscovery() {
	kubernetes, berth := p.kubernetes.discovery(), p.berth.discovery()
	maps.DeleteFunc(kubernetes, func(key, _ string) bool {
		words := strings.Fields(key)
		parent, _, _ := strings.Cut(words[1], "/")
		return berth[words[0]+" "+parent] == ""
	})
	// Kubernetes has these only with metrics-server, with which test/metricsserver compares them.
	maps.DeleteFunc(berth, func(key, _ string) bool { return strings.HasPrefix(key, "metrics.k8s.io/") })
	var keys []string
	for _, line := range differences(kubernetes, berth) {
		key, _, _ := strings.Cut(line, ":")
		keys = append(keys, key)
		p.host.T.Log(line)
		p.documented("`" + strings.Fields(key)[1] + "`")
	}
	host.Equal(p.host, "differences in discovery", strings.Join(keys, ", "), "v1 namespaces/finalize verbs")
}
