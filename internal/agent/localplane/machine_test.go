package localplane_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane"
	"berth/internal/agent/localplane/store"
	"berth/internal/agent/manifest"
	"berth/internal/api/networking"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// machine is a Plane on a fake clock, with a node that does at once what each pod's image says: "serves", "fails" or "finishes".
type machine struct {
	t     *testing.T
	node  string
	files localplane.Files
	plane *localplane.Plane
	store *store.Store
	stop  func()
	// manifests are the last that were applied.
	manifests desired.Manifests
	// started has the name of each pod that the node has started.
	started []string
}

func onMachine(t *testing.T, test func(*machine)) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		m := &machine{t: t, node: "node", files: localplane.Files{Disk: filepath.Join(dir, "disk"), UntilReboot: filepath.Join(dir, "run")}}
		m.start()
		defer func() { m.stop() }()
		test(m)
	})
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) start() {
	m.store = nil
	m.plane = localplane.New(localplane.Options{
		IngressState: func() networking.NodeState { return networking.NodeState{Serves: true} },
		Node:         v1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.node}, Status: v1.NodeStatus{Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("10")}}},
		Address:      func() netip.Addr { return netip.MustParseAddr("192.0.2.1") },
		ServiceIPs:   netip.MustParsePrefix("10.57.0.0/16"),
		Files:        m.files,
		Subscribe:    func(objects *store.Store) { m.store = objects },
		Started:      func() {},
		Health:       func(error) bool { return false },
		Log:          slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithCancel(m.t.Context())
	var running sync.WaitGroup
	running.Go(func() { m.plane.Run(ctx) })
	m.stop = func() {
		cancel()
		running.Wait()
	}
	m.plane.Apply(m.manifests)
}

// restart removes the files that are lost meanwhile.
func (m *machine) restart(lost ...string) {
	m.stop()
	for _, path := range lost {
		m.must(os.Remove(path))
	}
	m.start()
}

// parse makes each document a file of its own.
func (m *machine) parse(documents ...string) desired.Manifests {
	m.t.Helper()
	manifests := desired.Manifests{Objects: map[podspec.Ref]*desired.Object{}}
	for _, document := range documents {
		objects, err := manifest.Parse("app.yaml", []byte(document))
		m.must(err)
		for _, written := range objects.Resources {
			manifests.Resources = append(manifests.Resources, desired.Resource{
				Ref: written.Ref(), Object: written.Object, Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(document))), Source: desired.SourceFile, File: "app.yaml",
			})
		}
		for _, written := range objects.ConfigMaps {
			manifests.Objects[desired.FromConfigMap(written).Ref] = desired.FromConfigMap(written)
		}
	}
	return manifests
}

func (m *machine) apply(documents ...string) {
	m.t.Helper()
	m.manifests = m.parse(documents...)
	m.plane.Apply(m.manifests)
	m.run(time.Minute)
}

// run lets time pass.
func (m *machine) run(span time.Duration) {
	m.t.Helper()
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(span / 30) {
		synctest.Wait()
		for _, pod := range m.plane.State().Pods {
			m.act(pod.Pod)
			synctest.Wait()
		}
	}
	synctest.Wait()
}

func (m *machine) act(pod *v1.Pod) {
	m.t.Helper()
	pods := m.store.State.Pods
	stored := pods.Get(cache.KeyOf(pod)).DeepCopy()
	switch {
	case stored == nil || workload.Finished(stored):
		return
	case stored.DeletionTimestamp != nil:
		m.must(m.store.Delete(m.t.Context(), pods.Resource(), cache.KeyOf(pod), &metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
		return
	case stored.Status.PodIP != "" || m.plane.State().Configs[pod.UID].State() == desired.ConfigPending:
		return
	}
	m.started = append(m.started, pod.Name)
	stored.Status = v1.PodStatus{Phase: v1.PodRunning, PodIP: fmt.Sprint("10.56.0.", len(m.started)), QOSClass: stored.Status.QOSClass}
	switch pod.Spec.Containers[0].Image {
	case "serves":
		stored.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	case "finishes":
		stored.Status.Phase = v1.PodSucceeded
	}
	_, err := m.store.UpdateStatus(m.t.Context(), pods.Resource(), stored)
	m.must(err)
}

// pods has the UID and the image of each that the node is to run.
func (m *machine) pods() (pods []string) {
	for _, pod := range m.plane.State().Pods {
		pods = append(pods, string(pod.UID)+" "+pod.Spec.Containers[0].Image)
	}
	return pods
}

func (m *machine) find(kind, name string) cache.Object {
	return m.store.Find(podspec.Ref{Kind: kind, Namespace: "default", Name: name})
}

func (m *machine) obstacle(kind, name string) localplane.Obstacle {
	return m.plane.View().Obstacles[podspec.Ref{Kind: kind, Namespace: "default", Name: name}]
}

func expect[T comparable](m *machine, what string, got, want T) {
	m.t.Helper()
	if got != want {
		m.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
