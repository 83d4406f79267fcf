package leader

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/controlplane/internal/controllers/nodelifecycle"
	"berth/controlplane/internal/scheduler"
	"berth/internal/controller/autoscalers"
	"berth/internal/controller/disruption"
	"berth/internal/controller/loadbalancer"
	"berth/internal/controller/manager"
	"berth/internal/controller/podgc"
)

// Settings are those that the flags give to the controllers.
type Settings struct {
	Nodes nodelifecycle.Policy
	// FinishedPods is how many of them are kept, or 0 for all.
	FinishedPods int
	APIPort      int32
	Autoscaler   autoscalers.Config
}

// addClusterControllers adds the scheduler, and the controllers that only a cluster needs.
func addClusterControllers(m *manager.Manager, settings Settings) {
	health, eviction := nodelifecycle.New(m.State, settings.Nodes, time.Now)
	m.Add("node-controller", health)
	m.Add("taint-eviction-controller", eviction)
	m.Add("pod-garbage-collector", podgc.ForFinished(m.State, settings.FinishedPods))
	m.Add("pod-garbage-collector", podgc.ForMissingNodes(m.State, settings.Nodes.GracePeriod))
	m.Add("pod-garbage-collector", podgc.ForUnscheduled(m.State))
	m.Add("pod-garbage-collector", podgc.ForInterrupted(m.State))
	m.Add("disruption-controller", disruption.New(m.State))
	m.Add("service-controller", loadbalancer.New(m.State, settings.APIPort))
	m.AddRunnable(scheduler.New(m.Syncer(v1.DefaultSchedulerName), m.Log(v1.DefaultSchedulerName)))
}
