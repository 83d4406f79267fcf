package apisync

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"berth/status"
)

// apiPod is the newest known version of a pod on the API server.
type apiPod struct {
	pod *v1.Pod
	// list counts the lists so far. Versions from before a list cannot be compared with later ones, as the store may have been restored.
	list int
	// answered is the status that was sent to get this version, which may differ from what the server made of it.
	answered *v1.PodStatus
}

// apiPods joins what the watch says and what writes return. Only the watch adds and removes pods.
type apiPods struct {
	mu    sync.Mutex
	lists int
	pods  map[types.NamespacedName]apiPod
}

func (r *apiPods) replace(pods []*v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lists++
	r.pods = map[types.NamespacedName]apiPod{}
	for _, pod := range pods {
		r.pods[status.NameOf(pod)] = apiPod{pod: pod, list: r.lists}
	}
}

func (r *apiPods) put(pod *v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.pods[status.NameOf(pod)].pod; known == nil || known.UID != pod.UID || versionOrder(pod, known) > 0 {
		r.pods[status.NameOf(pod)] = apiPod{pod: pod, list: r.lists}
	}
}

func (r *apiPods) remove(last *v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pods, status.NameOf(last))
}

// refresh takes the answer to a call, unless the watch is ahead of it.
func (r *apiPods) refresh(answer apiPod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.pods[status.NameOf(answer.pod)]
	if known.pod != nil && known.list == answer.list && known.pod.UID == answer.pod.UID && versionOrder(answer.pod, known.pod) >= 0 {
		r.pods[status.NameOf(answer.pod)] = answer
	}
}

// versionOrder takes the first as newer if the two cannot be compared. If it is not, a conflict puts that right.
func versionOrder(a, b *v1.Pod) int {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	if err != nil {
		return 1
	}
	return order
}

func (r *apiPods) get(name types.NamespacedName) (pod apiPod, listed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pods[name], r.lists > 0
}

func (r *apiPods) mirrors() (names []types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, known := range r.pods {
		if _, isMirror := mirrored(known.pod); isMirror {
			names = append(names, name)
		}
	}
	return names
}
