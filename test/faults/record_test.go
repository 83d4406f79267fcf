package faults

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// record collects the history from the traffic, the faults, the workloads and etcd.
type record struct {
	h *host.Host

	mu      sync.Mutex
	history history.History
	pods    map[string]*v1.Pod
	// leaders has the identity of each term's.
	leaders []string
	// newest is the last revision taken from any member, by prefix.
	newest map[string]int64

	stopFollowing func()
}

// newRecord follows every member of etcd, and so lags only if all do.
func newRecord(h *host.Host, servers []*server) *record {
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	r := &record{h: h, pods: map[string]*v1.Pod{}, newest: map[string]int64{}, stopFollowing: func() {
		cancel()
		following.Wait()
	}}
	eager := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: 50 * time.Millisecond}, MinConnectTimeout: time.Minute}
	for _, s := range servers {
		member, err := clientv3.New(clientv3.Config{
			Context: ctx, Endpoints: []string{s.socketURL()}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithConnectParams(eager)},
		})
		h.Must(err)
		h.T.Cleanup(func() { _ = member.Close() })
		for _, resource := range []string{history.Pods, history.ConfigMaps} {
			following.Go(func() {
				r.follow(ctx, member, "/registry/"+resource+"/default/", func(version history.Version, value []byte) {
					r.store(history.Change{Resource: resource, Version: version, Seen: time.Now()}, value)
				})
			})
		}
		following.Go(func() {
			r.follow(ctx, member, "/berth/term", func(_ history.Version, leader []byte) { r.leaders = append(r.leaders, string(leader)) })
		})
	}
	h.T.Cleanup(r.stopFollowing)
	return r
}

func (r *record) add(change func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}

// follow calls take with the lock held.
func (r *record) follow(ctx context.Context, member *clientv3.Client, prefix string, take func(history.Version, []byte)) {
	for from := int64(1); ctx.Err() == nil; {
		for batch := range member.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(from)) {
			r.mu.Lock()
			for _, event := range batch.Events {
				// No transaction of Berth's writes two objects.
				from = event.Kv.ModRevision + 1
				if event.Kv.ModRevision > r.newest[prefix] {
					r.newest[prefix] = event.Kv.ModRevision
					take(history.Version{Key: strings.TrimPrefix(string(event.Kv.Key), prefix), Revision: event.Kv.ModRevision, Removed: event.Type == clientv3.EventTypeDelete}, event.Kv.Value)
				}
			}
			r.mu.Unlock()
			// A quiet watch resumes from long ago. Had it missed anything, the checkers would find the API's answers unfounded.
			from = max(from, batch.CompactRevision)
		}
	}
}

func (r *record) leader() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.leaders) == 0 {
		return ""
	}
	return r.leaders[len(r.leaders)-1]
}

func (r *record) termCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.leaders)
}

func (r *record) store(change history.Change, value []byte) {
	if !change.Removed {
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode(value, nil, nil)
		switch object := object.(type) {
		case *v1.Pod:
			r.pods[change.Key], change.Pod = object, summarize(object)
		case *v1.ConfigMap:
			change.Value = object.Data[valueKey]
		default:
			r.h.T.Errorf("etcd has an unreadable %s: %v", change.Key, err)
		}
	} else if change.Resource == history.Pods {
		change.Pod = summarize(r.pods[change.Key])
		delete(r.pods, change.Key)
	}
	r.history.Store = append(r.history.Store, change)
}

func summarize(pod *v1.Pod) history.Pod {
	summary := history.Pod{
		Node: pod.Spec.NodeName, App: pod.Labels["app"], Ready: host.IsReady(pod), Mirror: isMirror(pod),
		Ended: pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed, Lost: pod.Status.Reason == "NodeLost",
		Evicted: slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.DisruptionTarget && c.Status == v1.ConditionTrue }),
	}
	summary.FullGrace = time.Duration(*pod.Spec.TerminationGracePeriodSeconds) * time.Second
	if pod.DeletionTimestamp != nil {
		summary.Grace = time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
		summary.Deleted = pod.DeletionTimestamp.Add(-summary.Grace)
	}
	return summary
}

func isMirror(pod *v1.Pod) bool { return pod.Annotations[v1.MirrorPodAnnotationKey] != "" }

// storedPods are those that etcd has now, by name. Unlike a list, this works in every outage.
func (r *record) storedPods() []*v1.Pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.pods), func(a, b *v1.Pod) int { return strings.Compare(a.Name, b.Name) })
}

// snapshot shares the lists that only grow.
func (r *record) snapshot() history.History {
	r.mu.Lock()
	h := r.history
	h.Watches, h.Rollouts = slices.Clone(h.Watches), slices.Clone(h.Rollouts)
	r.mu.Unlock()
	h.End = time.Now()
	h.Processes = r.processes()
	return h
}

// processes reads the evidence, in which a workload is named POD_CONTAINER, and a task has .ROLE after that.
func (r *record) processes() (all []history.Process) {
	living := map[int]int{}
	for _, event := range r.h.Evidence.All() {
		if event.What == "start" {
			pod, rest, _ := strings.Cut(event.Name, "_")
			container, role, isTask := strings.Cut(rest, ".")
			if !isTask {
				role = string(history.Main)
			}
			living[event.PID] = len(all)
			all = append(all, history.Process{Pod: pod, Container: container, Role: history.Role(role), PID: event.PID, Started: event.At})
		}
		index, known := living[event.PID]
		if !known {
			continue
		}
		switch p := &all[index]; event.What {
		case "SIGTERM":
			if p.Signalled.IsZero() {
				p.Signalled = event.At
			}
		case "exit", "done":
			p.Finished = event.At
		case "gone":
			p.Gone = event.At
			delete(living, event.PID)
		}
	}
	slices.SortStableFunc(all, func(a, b history.Process) int { return a.Started.Compare(b.Started) })
	return all
}
