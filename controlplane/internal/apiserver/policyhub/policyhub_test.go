package policyhub

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	goruntime "runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/internal/api/policyfeed"
	"berth/internal/mailbox"
)

// store lists only the pods that it begins with. All else comes by the watches.
type store struct {
	Source
	t        *testing.T
	hub      *Hub
	pods     []v1.Pod
	revision int

	mu      sync.Mutex
	watches map[string]*watch.RaceFreeFakeWatcher
}

func newStore(t *testing.T, pods ...v1.Pod) *store {
	s := &store{t: t, pods: pods, watches: map[string]*watch.RaceFreeFakeWatcher{}}
	s.hub = &Hub{Source: s, Pods: netip.MustParsePrefix("10.58.0.0/15")}
	return s
}

func (s *store) List(_ context.Context, resource schema.GroupResource) (runtime.Object, error) {
	if resource.Resource == "pods" {
		return &v1.PodList{Items: s.pods}, nil
	}
	return &metav1.List{}, nil
}

func (s *store) Watch(ctx context.Context, resource schema.GroupResource, _ string) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := watch.NewRaceFreeFake()
	s.watches[resource.Resource] = stream
	context.AfterFunc(ctx, stream.Stop)
	return stream, nil
}

func (s *store) watched() (resources []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for resource, stream := range s.watches {
		if !stream.IsStopped() {
			resources = append(resources, resource)
		}
	}
	slices.Sort(resources)
	return resources
}

func (s *store) write(resource string, kind watch.EventType, object runtime.Object) {
	s.revision++
	if meta, isObject := object.(metav1.Object); isObject {
		meta.SetResourceVersion(strconv.Itoa(s.revision))
	}
	s.mu.Lock()
	s.watches[resource].Action(kind, object)
	s.mu.Unlock()
	synctest.Wait()
}

func (s *store) writePolicy(kind watch.EventType) {
	s.write("networkpolicies", kind, &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: "deny"}})
}

// node applies what the hub writes to it.
type node struct {
	http.ResponseWriter
	t     *testing.T
	leave context.CancelFunc
	ended chan struct{}

	mu      sync.Mutex
	state   policyfeed.State
	heard   []byte
	updates int
	// resumed holds each write up, unless it is nil.
	resumed chan struct{}
}

func (s *store) connect(name string) *node {
	ctx, leave := context.WithCancel(request.WithUser(s.t.Context(), &user.DefaultInfo{Name: "system:node:" + name, Groups: []string{user.NodesGroup}}))
	n := &node{ResponseWriter: httptest.NewRecorder(), t: s.t, leave: leave, ended: make(chan struct{})}
	go func() {
		defer close(n.ended)
		s.hub.ServeFeed(n, httptest.NewRequestWithContext(ctx, http.MethodGet, policyfeed.Path, nil))
	}()
	synctest.Wait()
	return n
}

func (n *node) Flush() {}

func (n *node) Write(lines []byte) (int, error) {
	if n.resumed != nil {
		<-n.resumed
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.heard = append(n.heard, lines...)
	for line := range bytes.Lines(lines) {
		var update policyfeed.Update
		if err := json.Unmarshal(line, &update); err != nil {
			n.t.Errorf("reading %s: %v", line, err)
		}
		n.state.Apply(update)
		n.updates++
	}
	return len(lines), nil
}

// appAt is "" for an address without an identity.
func (n *node) appAt(address string) string {
	identity, _ := n.state.IdentityAt(netip.MustParseAddr(address))
	return identity.Labels["app"]
}

func pod(app, node, address string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: app, Labels: map[string]string{"app": app}},
		Spec:       v1.PodSpec{NodeName: node, Containers: []v1.Container{{Env: []v1.EnvVar{{Name: "PASSWORD", Value: "hidden"}}}}},
		Status:     v1.PodStatus{PodIP: address},
	}
}

func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func TestPodsAreFollowedOnlyWhileThereIsAPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, *pod("web", "a", "10.58.0.2"), *pod("db", "b", "10.58.1.2"))
		a := s.connect("a")
		expect(t, "the watches", s.watched(), "[networkpolicies]")

		s.writePolicy(watch.Added)
		expect(t, "the watches", s.watched(), "[namespaces networkpolicies pods]")
		expect(t, "the revision", a.state.Revision, "1")
		expect(t, "whether the pods came before the policy", bytes.Index(a.heard, []byte(`"groups"`)) < bytes.Index(a.heard, []byte(`"policies"`)), "true")
		b := s.connect("b")
		expect(t, "the other node's pod", a.appAt("10.58.1.2")+" "+b.appAt("10.58.0.2"), "db web")
		expect(t, "the nodes' own pods", fmt.Sprint(a.state.Own, b.state.Own), "map[10.58.0.2:x/web] map[10.58.1.2:x/db]")
		expect(t, "whether a variable was sent", bytes.Contains(slices.Concat(a.heard, b.heard), []byte("hidden")), "false")
		s.write("namespaces", watch.Modified, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "x", Labels: map[string]string{"team": "ops"}}})
		expect(t, "the namespace's labels", b.state.NamespaceLabels("x"), "map[team:ops]")

		s.writePolicy(watch.Deleted)
		expect(t, "the watches", s.watched(), "[networkpolicies]")
		expect(t, "what the node keeps", a.state.Snapshot(), fmt.Sprint(policyfeed.Update{Reset: true, Revision: 3}))
		a.leave()
		b.leave()
		synctest.Wait()
		expect(t, "the watches without a node", s.watched(), "[]")
	})
}

func TestAnAddressHasAnIdentityOnlyWhileOneRunningPodHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const address = "10.58.1.2"
		s := newStore(t)
		a := s.connect("a")
		s.writePolicy(watch.Added)
		s.write("pods", watch.Added, pod("first", "b", address))
		expect(t, "one pod", a.appAt(address), "first")

		updates, ready := a.updates, pod("first", "b", address)
		ready.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
		s.write("pods", watch.Modified, ready)
		expect(t, "the updates for a change of status", a.updates-updates, "0")

		s.write("pods", watch.Added, pod("second", "b", address))
		expect(t, "two pods", a.appAt(address), "")
		finished := pod("first", "b", address)
		finished.Status.Phase = v1.PodSucceeded
		s.write("pods", watch.Modified, finished)
		expect(t, "once the first has finished", a.appAt(address), "second")
		s.write("pods", watch.Deleted, pod("second", "b", address))
		expect(t, "once the second has gone", a.appAt(address), "")

		onNode := pod("on-node", "b", address)
		onNode.Spec.HostNetwork = true
		s.write("pods", watch.Added, onNode)
		s.write("pods", watch.Added, pod("bridged", "b", "10.87.0.2"))
		expect(t, "pods outside the cluster's network", a.appAt(address)+a.appAt("10.87.0.2"), "")
	})
}

func TestTheAnswerEndsWhenAChangeMayHaveBeenMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		a := s.connect("a")
		s.writePolicy(watch.Added)
		s.write("pods", watch.Error, &metav1.Status{Reason: metav1.StatusReasonExpired})
		expect(t, "whether the answer has ended", mailbox.IsClosed(a.ended), "true")
		expect(t, "whether the node still has its policy", a.state.HasPolicies(), "true")
		expect(t, "the updates of the next answer", s.connect("a").updates, "1")
	})
}

func TestANodeThatHangsKeepsNoUpdatesInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		a, hung := s.connect("a"), s.connect("hung")
		hung.resumed = make(chan struct{})
		s.writePolicy(watch.Added)
		unread := weak.Make(s.hub.current.tail)
		s.write("pods", watch.Added, pod("web", "a", "10.58.0.2"))
		expect(t, "what the other node has", a.appAt("10.58.0.2"), "web")

		time.Sleep(stallTimeout)
		synctest.Wait()
		goruntime.GC()
		expect(t, "whether the update has been freed", unread.Value() == nil, "true")
		close(hung.resumed)
		synctest.Wait()
		expect(t, "whose answer has ended", fmt.Sprint(mailbox.IsClosed(a.ended), mailbox.IsClosed(hung.ended)), "false true")
	})
}
