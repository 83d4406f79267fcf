package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"berth/test/framework/host"
)

const waitTimeout = 30 * time.Second

// podWatch is the clock of every latency: a change counts when the watch delivers it.
type podWatch struct {
	h       *host.Host
	changed chan struct{}

	mu   sync.Mutex
	pods map[string]*v1.Pod
	last time.Time
}

func watchPods(h *host.Host, client kubernetes.Interface) *podWatch {
	pods := client.CoreV1().Pods(metav1.NamespaceDefault)
	list, err := pods.List(h.T.Context(), metav1.ListOptions{})
	h.Must(err)
	// An API server ends a watch that falls behind in a burst.
	stream, err := watchtools.NewRetryWatcherWithContext(h.T.Context(), list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
		if from.ResourceVersion != list.ResourceVersion {
			h.T.Log("the watch of the pods has ended, and resumes")
		}
		return pods.Watch(ctx, from)
	}})
	h.Must(err)
	w := &podWatch{h: h, changed: make(chan struct{}, 1), pods: map[string]*v1.Pod{}}
	for _, pod := range list.Items {
		w.note(&pod, false)
	}
	go func() {
		for event := range stream.ResultChan() {
			if pod, isPod := event.Object.(*v1.Pod); isPod {
				w.note(pod, event.Type == watch.Deleted)
			}
		}
	}()
	return w
}

func (w *podWatch) note(pod *v1.Pod, gone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pods[pod.Name], w.last = pod, time.Now()
	if gone {
		delete(w.pods, pod.Name)
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// timeTo makes a change, and returns the seconds until the only pods are that many ready ones of a version, or of any for "".
func (w *podWatch) timeTo(ready int, version string, change func() error) float64 {
	w.h.T.Helper()
	began := time.Now()
	w.h.Must(change())
	for timeout := time.After(waitTimeout + time.Duration(ready)*time.Second/2); ; {
		at, err := w.holds(ready, version)
		if err == nil && at.After(began) {
			return at.Sub(began).Seconds()
		}
		select {
		case <-w.changed:
		case <-timeout:
			w.h.T.Fatalf("still after %s: %v", time.Since(began), err)
		}
	}
}

func (w *podWatch) holds(ready int, version string) (since time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.pods) != ready {
		return w.last, fmt.Errorf("%d pods, want %d", len(w.pods), ready)
	}
	for name, pod := range w.pods {
		if !host.IsReady(pod) || pod.DeletionTimestamp != nil || version != "" && pod.Labels[versionLabel] != version {
			return w.last, fmt.Errorf("pod %s is %s: %s", name, pod.Status.Phase, pod.Status.Message)
		}
	}
	return w.last, nil
}

// awaitReadyNode returns when the watch has shown one.
func awaitReadyNode(h *host.Host, client kubernetes.Interface) time.Time {
	stream, err := client.CoreV1().Nodes().Watch(h.T.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(waitTimeout.Seconds()))})
	h.Must(err)
	defer stream.Stop()
	for event := range stream.ResultChan() {
		if node, isNode := event.Object.(*v1.Node); isNode {
			for _, condition := range node.Status.Conditions {
				if condition.Type == v1.NodeReady && condition.Status == v1.ConditionTrue {
					return time.Now()
				}
			}
		}
	}
	h.T.Fatal("no node got ready")
	return time.Time{}
}
