package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// Residents stay for the whole run, and nothing may disturb them. Visitors come and go.
const (
	resident, visitor = "resident-", "visitor-"
	maxVisitors       = 5
)

// podTraffic makes, crashes and deletes pods, through the API and as manifests, and keeps a Deployment rolling.
type podTraffic struct {
	*cluster
	random   *rand.Rand
	deployed bool

	mu     sync.Mutex
	serial int
	// manifests are the static pods, by their full names.
	manifests map[string]manifest
	// unanswered are the pods whose create failed, and that the traffic has not deleted since.
	unanswered map[string]bool
}

type manifest struct {
	node *host.Node
	pod  *v1.Pod
}

func (m manifest) path() string {
	return m.node.Path(filepath.Join(host.ManifestDir, m.pod.Name+".json"))
}

func newPodTraffic(c *cluster, seed uint64) *podTraffic {
	return &podTraffic{cluster: c, random: rand.New(rand.NewPCG(seed, 1)), manifests: map[string]manifest{}, unanswered: map[string]bool{}}
}

// startResidents also has the nodes join, with the address of one server. They must hear of the others.
func (t *podTraffic) startResidents() {
	ctx, core := t.h.T.Context(), t.client.CoreV1()
	_, err := core.ConfigMaps(metav1.NamespaceDefault).Create(ctx, &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: settingsName}}, metav1.CreateOptions{})
	t.h.Must(err)
	_, err = core.Services(metav1.NamespaceDefault).Create(ctx, webService(), metav1.CreateOptions{})
	t.h.Must(err)
	for _, node := range t.nodes {
		t.h.Must(t.write(manifest{node, newPod(t.h, resident+"static", traits{})}))
	}
	// A static pod from before the join is on the built-in bridge, so both of a node's networks are in use.
	for _, node := range t.nodes {
		t.h.Evidence.Await(workloadName(resident+"static-"+node.Name, mainContainer) + " start")
		node.Run(host.Program("berth-agent"), t.servers[0].plane.JoinArgs(t.servers[0].apiAddress())...)
	}
	for _, node := range t.nodes {
		// The pods of a Node that stays absent are removed.
		t.h.Eventually(func() error { _, err := core.Nodes().Get(ctx, node.Name, metav1.GetOptions{}); return err })
		pod := assigned(newPod(t.h, resident+node.Name, traits{init: true, volumes: true, hostPort: 8000}), node.Name)
		pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		_, err = core.Pods(metav1.NamespaceDefault).Create(ctx, pod, metav1.CreateOptions{})
		t.h.Must(err)
	}
}

func (t *podTraffic) deploy() {
	t.record.add(func(h *history.History) {
		h.Rollouts = append(h.Rollouts, history.Rollout{App: webApp, Replicas: replicas, MaxSurge: maxSurge, MaxUnavailable: maxUnavailable, From: time.Now()})
	})
	_, err := t.client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.h.T.Context(), webDeployment(t.h), metav1.CreateOptions{})
	t.h.Must(err)
	t.deployed = true
}

func (t *podTraffic) start() (stop func()) {
	stopVisits, stopRolling := t.repeat(600*time.Millisecond, t.visit), t.repeat(5*time.Second, t.roll)
	return func() {
		stopVisits()
		stopRolling()
	}
}

// roll does not wait for the last rollout. An order that a fault turns away is not repeated, here or in visit.
func (t *podTraffic) roll(ctx context.Context) { _ = t.tryRoll(ctx) }

func (t *podTraffic) tryRoll(ctx context.Context) error {
	ctx, cancel := request(ctx)
	defer cancel()
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{"rolled":"%s"}}}}}`, clock(time.Now()))
	_, err := t.client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(ctx, webApp, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// visit draws the same numbers whatever it then does, so that a replay stays in step.
func (t *podTraffic) visit(ctx context.Context) {
	node, action, pick := t.nodes[t.random.IntN(len(t.nodes))], t.random.IntN(10), t.random.IntN(1<<16)
	static, port := t.random.IntN(3) == 0, t.random.IntN(3) == 0
	has := traits{stubborn: t.random.IntN(3) > 0, init: t.random.IntN(4) == 0, second: t.random.IntN(4) == 0, volumes: t.random.IntN(2) == 0}
	present := t.wanted(visitor)
	if len(present) < 2 || len(present) < maxVisitors && action%2 == 0 {
		serial := t.nextSerial()
		if port {
			// These lie between the agent's own ports and the node ports.
			has.hostPort = int32(20000 + serial)
		}
		if pod := newPod(t.h, fmt.Sprint(visitor, serial), has); !static {
			t.noteAnswer(pod.Name, t.create(ctx, assigned(pod, node.Name)) == nil)
		} else if err := t.write(manifest{node, pod}); err != nil {
			t.h.T.Error(err)
		}
		return
	}
	switch name := present[pick%len(present)]; action {
	case 1:
		_ = t.order(history.Order{Kind: history.Crash, Pod: name}, func() error {
			_, err := t.h.Evidence.Try(workloadName(name, mainContainer), "exit", "1")
			return err
		})
	case 2:
		_ = t.remove(ctx, name, history.Force)
	default:
		_ = t.remove(ctx, name, history.Delete)
	}
}

func (t *podTraffic) nextSerial() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.serial++
	return t.serial
}

func (t *podTraffic) noteAnswer(name string, answered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unanswered[name] = !answered
}

func (t *podTraffic) staticPods() map[string]manifest {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.manifests)
}

// wanted names the pods with the prefix that have not been deleted.
func (t *podTraffic) wanted(prefix string) []string {
	names := slices.Sorted(maps.Keys(t.staticPods()))
	for _, pod := range t.record.storedPods() {
		if !isMirror(pod) && pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (t *podTraffic) order(order history.Order, do func() error) error {
	order.Call = time.Now()
	err := do()
	order.Return = time.Now()
	t.record.add(func(h *history.History) { h.Orders = append(h.Orders, order) })
	return err
}

func (t *podTraffic) create(ctx context.Context, pod *v1.Pod) error {
	ctx, cancel := request(ctx)
	defer cancel()
	_, err := t.client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

func (t *podTraffic) write(m manifest) error {
	name := m.pod.Name + "-" + m.node.Name
	t.mu.Lock()
	defer t.mu.Unlock()
	t.manifests[name] = m
	return t.order(history.Order{Kind: history.Write, Pod: name, Node: m.node.Name}, func() error {
		return errors.Join(os.MkdirAll(filepath.Dir(m.path()), 0o755), os.WriteFile(m.path(), []byte(host.JSON(t.h, m.pod)), 0o644))
	})
}

func (t *podTraffic) remove(ctx context.Context, name string, how history.OrderKind) error {
	t.mu.Lock()
	m, static := t.manifests[name]
	delete(t.manifests, name)
	t.mu.Unlock()
	if static {
		return t.order(history.Order{Kind: history.Unlink, Pod: name, Node: m.node.Name, Grace: gracePeriod}, func() error { return os.Remove(m.path()) })
	}
	ctx, cancel := request(ctx)
	defer cancel()
	var options metav1.DeleteOptions
	if how == history.Force {
		options.GracePeriodSeconds = new(int64(0))
	}
	err := t.order(history.Order{Kind: how, Pod: name}, func() error { return t.client.CoreV1().Pods(metav1.NamespaceDefault).Delete(ctx, name, options) })
	if err == nil {
		t.noteAnswer(name, true)
	}
	return err
}

func (t *podTraffic) removeVisitors() {
	t.record.add(func(h *history.History) { h.Rollouts[len(h.Rollouts)-1].Until = time.Now() })
	t.h.Must(t.client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(t.h.T.Context(), webApp, metav1.DeleteOptions{}))
	t.deployed = false
	t.removeAll(visitor)
}

// removeLatecomers deletes the pods of creates that the traffic had given up on. After a partition, TCP can take a minute to deliver one.
func (t *podTraffic) removeLatecomers() {
	t.mu.Lock()
	unanswered := maps.Clone(t.unanswered)
	t.mu.Unlock()
	for _, name := range t.wanted(visitor) {
		if unanswered[name] {
			// If it fails, the census finds the pod, and the next round tries again.
			_ = t.remove(t.h.T.Context(), name, history.Delete)
		}
	}
}

func (t *podTraffic) removeResidents() { t.removeAll(resident) }

func (t *podTraffic) removeAll(prefix string) {
	for _, name := range t.wanted(prefix) {
		t.h.Eventually(func() error {
			if err := t.remove(t.h.T.Context(), name, history.Delete); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
}
