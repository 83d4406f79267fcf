package manager

import (
	"k8s.io/apimachinery/pkg/util/rand"

	"berth/internal/controller/autoscalers"
	"berth/internal/controller/cronjobs"
	"berth/internal/controller/daemonsets"
	"berth/internal/controller/deployments"
	"berth/internal/controller/endpoints"
	"berth/internal/controller/garbagecollector"
	"berth/internal/controller/jobs"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/replicasets"
	"berth/internal/controller/statefulsets"
	"berth/internal/controller/volumes"
)

// AddWorkloadControllers adds those that a lone machine needs as much as a cluster does.
func (m *Manager) AddWorkloadControllers() {
	state := m.State
	m.Add("replicaset-controller", replicasets.ForReplicaSets(state, randomSuffix))
	m.Add("replication-controller", replicasets.ForReplicationControllers(state, randomSuffix))
	m.Add("deployment-controller", deployments.New(state))
	m.Add("daemonset-controller", daemonsets.New(state, randomSuffix))
	m.Add("statefulset-controller", statefulsets.New(state))
	m.Add("job-controller", jobs.New(state, randomSuffix))
	m.Add("job-controller", jobs.NewReleaser(state))
	m.Add("cronjob-controller", cronjobs.New(state))
	m.Add("endpoint-slice-controller", endpoints.ForSlices(state, randomSuffix))
	m.Add("endpoint-slice-mirroring-controller", endpoints.ForMirroring(state, randomSuffix))
	m.Add("endpoint-controller", endpoints.ForEndpoints(state))
	m.Add("persistentvolume-controller", volumes.ForClaims(state))
	m.Add("persistentvolume-controller", volumes.ForVolumes(state))
	m.Add("ephemeral-volume-controller", volumes.ForEphemeralVolumes(state))
	const collector = "garbage-collector-controller"
	m.AddRunnable(reconcile.NewLoop(garbagecollector.New(state), m.Syncer(collector), m.Log(collector)))
}

// AddAutoscaler adds the controller of HorizontalPodAutoscalers.
func (m *Manager) AddAutoscaler(config autoscalers.Config) {
	const name = "horizontal-pod-autoscaler"
	config.Scales = m.config.Scales
	m.AddOnFirstUse(m.State.HorizontalPodAutoscalers, autoscalers.NewPoller(config, m.config.Catalog, m.Syncer(name), m.Log(name)))
}

func randomSuffix() string { return rand.String(5) }
