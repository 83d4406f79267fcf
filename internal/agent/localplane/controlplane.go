package localplane

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane/store"
	"berth/internal/api"
	"berth/internal/api/allocator"
	"berth/internal/api/networking"
	"berth/internal/api/podspec"
	"berth/internal/controller/autoscalers"
	"berth/internal/controller/cache"
	"berth/internal/controller/ingresses"
	"berth/internal/controller/loadbalancer"
	"berth/internal/controller/manager"
	"berth/internal/controller/podgc"
	"berth/internal/mailbox"
	"berth/internal/statefile/journal"
)

const (
	// Kubernetes' range of node ports.
	firstNodePort, lastNodePort = 30000, 32767
	// NodeUID is that of the store's one Node.
	NodeUID types.UID = "local"
	// retryStoring is the wait after a write to the disk has failed.
	retryStoring = 5 * time.Second
)

// controlPlane is a Plane that has something to run.
type controlPlane struct {
	Options
	store       *store.Store
	controllers *manager.Manager
	events      eventLog
	// outdated says that the store or the manifests have changed, and stateChanged that published has.
	outdated, stateChanged mailbox.Signal
	published              atomic.Pointer[desired.LocalState]
	// These two belong to whoever holds the store.
	unsaved     sets.Set[podspec.Ref]
	awaitedJobs map[cache.Key]chan<- *batchv1.Job

	// nodeMu keeps an older Node from being put over a newer one.
	nodeMu sync.Mutex

	// mu is taken before the store's own lock.
	mu        sync.Mutex
	manifests desired.Manifests
	// records has an entry for each stored object that a manifest has made.
	records map[podspec.Ref]record
	// obstacles say why the store differs from the manifests.
	obstacles map[podspec.Ref]Obstacle
	// retained are the ConfigMaps and Secrets that only the pods of an earlier version still use.
	retained map[podspec.Ref]*desired.Object
	issued   []*v1.Secret
	// unsavedNotes are the keys of the records and retained objects that have changed.
	unsavedNotes sets.Set[podspec.Ref]

	// The rest belongs to flush.
	disk, untilReboot journal.File
	saves             uint64
	pods              map[types.UID]publishedPod
}

func newControlPlane(options Options, stateChanged mailbox.Signal) *controlPlane {
	c := &controlPlane{
		Options:      options,
		outdated:     mailbox.NewSignal(),
		stateChanged: stateChanged,
		unsaved:      sets.New[podspec.Ref](),
		awaitedJobs:  map[cache.Key]chan<- *batchv1.Job{},
		records:      map[podspec.Ref]record{},
		retained:     map[podspec.Ref]*desired.Object{},
		unsavedNotes: sets.New[podspec.Ref](),
		disk:         journal.File{Path: options.Files.Disk},
		untilReboot:  journal.File{Path: options.Files.UntilReboot},
	}
	resources := api.NewCatalog()
	c.store = &store.Store{
		Catalog: resources.Snapshot(),
		Ranges:  allocator.ServiceRanges{ClusterIPs: options.ServiceIPs, FirstNodePort: firstNodePort, LastNodePort: lastNodePort, Salt: "local"},
		Admit:   c.admit,
	}
	c.controllers = manager.New(manager.Config{
		Catalog:  resources,
		Client:   c.store,
		Recorder: func(string) manager.Recorder { return c.record },
		Log:      options.Log,
	})
	state := c.controllers.State
	c.store.State = state
	c.controllers.AddWorkloadControllers()
	c.controllers.AddAutoscaler(autoscalers.Config{Source: options.Usage, Period: autoscalers.DefaultPeriod})
	c.controllers.AddIngresses(ingresses.Config{ACME: options.ACME, SaveSecret: c.saveIssued})
	c.controllers.Add("service-controller", loadbalancer.New(state, 0))
	c.controllers.Add("pod-garbage-collector", podgc.ForFinished(state, c.maxPods()))
	state.Jobs.Subscribe(c.noteJob)
	state.ObserveObjects(func(_ cache.Kind, old, now cache.Object) {
		if isMeasurement(old, now) {
			return
		}
		if object := cache.Either(old, now); isSaved(object) {
			c.unsaved.Insert(c.store.RefOf(object))
		}
		c.outdated.Notify()
	})
	return c
}

func (c *controlPlane) maxPods() int { return int(c.Node.Status.Allocatable.Pods().Value()) }

// putNode has the node always ready and without taints, as the pods have no other.
func (c *controlPlane) putNode() {
	c.nodeMu.Lock()
	defer c.nodeMu.Unlock()
	annotations := map[string]string{networking.NodeAnnotation: c.IngressState().String()}
	c.put(&v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: c.Node.Name, UID: NodeUID, Labels: c.Node.Labels, Annotations: annotations},
		Status: v1.NodeStatus{
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			Addresses:  []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: c.Address().String()}},
		},
	})
}

func (c *controlPlane) put(object cache.Object) {
	if err := c.store.Put(object); err != nil {
		c.Log.Error("cannot give the controllers an object", "error", err)
	}
}

func (c *controlPlane) run(ctx context.Context) {
	// The last statuses of a halt are stored too.
	defer c.flush()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.controllers.RunControllers(ctx) })
	for {
		c.mu.Lock()
		c.settle()
		c.mu.Unlock()
		var retry <-chan time.Time
		if saved := c.flush(); !saved {
			retry = time.After(retryStoring)
		}
		select {
		case <-ctx.Done():
			return
		case <-c.outdated:
		case <-retry:
		}
	}
}
