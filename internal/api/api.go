// Package api lists the built-in resources. The package of each API group, below this one, has their rules.
package api

import (
	"berth/internal/api/apps"
	"berth/internal/api/autoscaling"
	"berth/internal/api/batch"
	"berth/internal/api/catalog"
	"berth/internal/api/coordination"
	"berth/internal/api/core"
	"berth/internal/api/discovery"
	"berth/internal/api/networking"
	"berth/internal/api/node"
	"berth/internal/api/policy"
	"berth/internal/api/scheduling"
	"berth/internal/api/storage"
)

// NewCatalog returns a catalogue of Resources. Package cluster has the control plane's.
func NewCatalog() *catalog.Catalog { return catalog.New(Resources()...) }

// Resources are those that a lone machine has too. Discovery lists their groups in this order.
func Resources() []catalog.Resource {
	return []catalog.Resource{
		core.Pods(),
		core.Nodes(),
		core.Namespaces(),
		core.ConfigMaps(),
		core.Secrets(),
		core.Events(),
		core.Services(),
		core.Endpoints(),
		core.ReplicationControllers(),
		core.PersistentVolumes(),
		core.PersistentVolumeClaims(),
		coordination.Leases(),
		discovery.EndpointSlices(),
		apps.ReplicaSets(),
		apps.Deployments(),
		apps.DaemonSets(),
		apps.StatefulSets(),
		apps.ControllerRevisions(),
		autoscaling.HorizontalPodAutoscalers(),
		batch.Jobs(),
		batch.CronJobs(),
		policy.PodDisruptionBudgets(),
		networking.Ingresses(),
		networking.IngressClasses(),
		networking.NetworkPolicies(),
		storage.StorageClasses(),
		scheduling.PriorityClasses(),
		node.RuntimeClasses(),
	}
}
