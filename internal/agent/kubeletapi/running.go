package kubeletapi

import (
	"encoding/json"
	"net/http"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/runtime"
)

// serveRunningPods asks the runtime, so it shows what runs whatever a status says. As from the kubelet, a pod has little more than its name.
func (s Server) serveRunningPods(w http.ResponseWriter, r *http.Request) {
	list := v1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: []v1.Pod{}}
	for _, pod := range s.Store.Pods() {
		observed, err := s.Inspect(r.Context(), pod.UID)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		running := v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}}
		for _, container := range observed.Containers {
			if container.State == runtime.Running {
				running.Spec.Containers = append(running.Spec.Containers, v1.Container{Name: container.Labels.Name, Image: container.Labels.Image})
			}
		}
		if len(running.Spec.Containers) > 0 {
			list.Items = append(list.Items, running)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	// The caller has gone if this fails.
	_ = json.NewEncoder(w).Encode(list)
}
