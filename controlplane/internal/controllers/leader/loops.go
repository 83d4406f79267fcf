package leader

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"berth/controlplane/internal/controllers/loadbalancer"
	"berth/controlplane/internal/controllers/nodelifecycle"
	"berth/controlplane/internal/controllers/podgc"
	"berth/controlplane/internal/scheduler"
	"berth/internal/controller/cache"
	"berth/internal/controller/daemonsets"
	"berth/internal/controller/deployments"
	"berth/internal/controller/endpoints"
	"berth/internal/controller/garbagecollector"
	"berth/internal/controller/jobs"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/replicasets"
)

// Settings are those that the flags give to the controllers.
type Settings struct {
	Nodes nodelifecycle.Policy
	// FinishedPods is how many of them are kept, or 0 for all.
	FinishedPods int
	APIPort      int32
}

// loop has subscribed to the state when it is made. Run is called once the state is filled, or ctx has ended.
type loop interface{ Run(ctx context.Context) }

// newLoops gives each loop the name that its Events have in Kubernetes.
func newLoops(state *cache.State, settings Settings, equip func(name string) (reconcile.Syncer, *slog.Logger)) (loops []loop) {
	add := func(name string, controller reconcile.Controller) {
		syncer, log := equip(name)
		loops = append(loops, reconcile.NewLoop(controller, syncer, log))
	}
	add("replicaset-controller", replicasets.ForReplicaSets(state, randomSuffix))
	add("replication-controller", replicasets.ForReplicationControllers(state, randomSuffix))
	add("deployment-controller", deployments.New(state))
	health, eviction := nodelifecycle.New(state, settings.Nodes, time.Now)
	add("node-controller", health)
	add("taint-eviction-controller", eviction)
	add("pod-garbage-collector", podgc.ForFinished(state, settings.FinishedPods))
	add("pod-garbage-collector", podgc.ForMissingNodes(state, settings.Nodes.GracePeriod))
	add("pod-garbage-collector", podgc.ForUnplaced(state))
	add("pod-garbage-collector", podgc.ForInterrupted(state))
	loops = append(loops, scheduler.New(equip("default-scheduler")))
	add("daemonset-controller", daemonsets.New(state, randomSuffix))
	add("job-controller", jobs.New(state, randomSuffix))
	add("job-controller", jobs.NewReleaser(state))
	add("endpoint-slice-controller", endpoints.ForSlices(state, randomSuffix))
	add("endpoint-slice-mirroring-controller", endpoints.ForMirroring(state, randomSuffix))
	add("endpoint-controller", endpoints.ForEndpoints(state))
	add("service-controller", loadbalancer.New(state, settings.APIPort))
	for _, kind := range state.Kinds {
		add("garbage-collector-controller", garbagecollector.New(state, kind))
	}
	return loops
}

func randomSuffix() string { return rand.String(5) }
