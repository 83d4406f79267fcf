package controllers

import (
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"berth/test/framework/host"
)

// extremes are what an app's pods came to, over every revision of the store.
type extremes struct {
	// most and fewestReady count the pods that are not terminating.
	most, fewestReady int
	// versions is the most templates whose pods existed at once.
	versions int
}

// watchExtremes follows an app's pods from now on. The function returns the extremes up to the present.
func (c *cluster) watchExtremes(app string) func() extremes {
	ctx, options := c.h.T.Context(), metav1.ListOptions{LabelSelector: "app=" + app}
	list, err := c.pods.List(ctx, options)
	c.h.Must(err)
	options.ResourceVersion = list.ResourceVersion
	watcher, err := c.pods.Watch(ctx, options)
	c.h.Must(err)
	var mu sync.Mutex
	pods, seen := map[string]*v1.Pod{}, extremes{fewestReady: len(list.Items)}
	for i := range list.Items {
		pods[list.Items[i].Name] = &list.Items[i]
	}
	go func() {
		for event := range watcher.ResultChan() {
			if pod, isPod := event.Object.(*v1.Pod); isPod {
				mu.Lock()
				pods[pod.Name] = pod
				if event.Type == watch.Deleted {
					delete(pods, pod.Name)
				}
				seen = seen.with(pods)
				mu.Unlock()
			}
		}
	}()
	return func() (result extremes) {
		defer watcher.Stop()
		c.h.Eventually(func() error {
			now := c.podsOf(app)
			mu.Lock()
			defer mu.Unlock()
			for _, pod := range now {
				if held := pods[pod.Name]; held == nil || held.ResourceVersion != pod.ResourceVersion || len(pods) != len(now) {
					return fmt.Errorf("the watch has not caught up with pod %s", pod.Name)
				}
			}
			result = seen
			return nil
		})
		return result
	}
}

func (e extremes) with(pods map[string]*v1.Pod) extremes {
	active, ready, versions := 0, 0, map[string]bool{}
	for _, pod := range pods {
		if pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
			versions[pod.Labels["pod-template-hash"]+pod.Labels["controller-revision-hash"]] = true
		}
		if pod.DeletionTimestamp == nil {
			active++
			if host.IsReady(pod) {
				ready++
			}
		}
	}
	return extremes{max(e.most, active), min(e.fewestReady, ready), max(e.versions, len(versions))}
}
