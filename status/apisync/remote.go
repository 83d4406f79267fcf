package apisync

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"berth/status"
)

// remotePod is the newest known version of a pod on the API server.
type remotePod struct {
	pod *v1.Pod
	// list counts the lists so far. Versions from before a list cannot be compared with later ones, as the store may have been restored.
	list int
	// answered is the status that was sent to get this version, which may differ from what the server made of it.
	answered *v1.PodStatus
}

// remotePods joins what the watch says and what writes return. Only the watch adds and removes pods.
type remotePods struct {
	mu    sync.Mutex
	lists int
	pods  map[types.NamespacedName]remotePod
}

func (r *remotePods) replace(pods []*v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lists, r.pods = r.lists+1, map[types.NamespacedName]remotePod{}
	for _, pod := range pods {
		r.pods[status.NameOf(pod)] = remotePod{pod: pod, list: r.lists}
	}
}

func (r *remotePods) put(pod *v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if held := r.pods[status.NameOf(pod)].pod; held == nil || held.UID != pod.UID || versionOrder(pod, held) > 0 {
		r.pods[status.NameOf(pod)] = remotePod{pod: pod, list: r.lists}
	}
}

func (r *remotePods) remove(last *v1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pods, status.NameOf(last))
}

// refresh takes the answer to a call, unless the watch is ahead of it.
func (r *remotePods) refresh(answer remotePod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := r.pods[status.NameOf(answer.pod)]
	if held.pod != nil && held.list == answer.list && held.pod.UID == answer.pod.UID && versionOrder(answer.pod, held.pod) >= 0 {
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

func (r *remotePods) get(name types.NamespacedName) (pod remotePod, listed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pods[name], r.lists > 0
}

func (r *remotePods) mirrors() (names []types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, held := range r.pods {
		if _, isMirror := mirrored(held.pod); isMirror {
			names = append(names, name)
		}
	}
	return names
}
