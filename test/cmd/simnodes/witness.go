package main

import (
	"maps"
	"strconv"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/apiclient"
	"berth/test/cmd/simnodes/report"
)

// witness notes what the agent's own watch delivers, and passes it on.
type witness struct {
	next apiclient.Observer[*v1.Pod]

	mu   sync.Mutex
	seen report.Node
}

func (w *witness) note(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *witness) put(pod *v1.Pod) {
	w.seen.Versions[pod.Name] = pod.ResourceVersion
	if sent, err := strconv.ParseInt(pod.Annotations[report.SentAnnotation], 10, 64); err == nil && w.seen.Delays[sent] == 0 {
		w.seen.Delays[sent] = time.Since(time.Unix(0, sent))
	}
}

func (w *witness) Listed(pods []*v1.Pod) {
	w.note(func() {
		w.seen.Lists++
		clear(w.seen.Versions)
		for _, pod := range pods {
			w.put(pod)
		}
	})
	w.next.Listed(pods)
}

func (w *witness) Changed(pod *v1.Pod) {
	w.note(func() { w.put(pod) })
	w.next.Changed(pod)
}

func (w *witness) Deleted(last *v1.Pod) {
	w.note(func() { delete(w.seen.Versions, last.Name) })
	w.next.Deleted(last)
}

func (w *witness) report() (seen report.Node) {
	w.note(func() {
		seen = report.Node{Lists: w.seen.Lists, Versions: maps.Clone(w.seen.Versions), Delays: maps.Clone(w.seen.Delays)}
	})
	return seen
}
