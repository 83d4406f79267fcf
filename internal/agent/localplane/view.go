package localplane

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane/store"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
)

// View is for those who show the workloads. Its tables go on changing, and must only be read.
type View struct {
	Store *store.Store
	// Written is what the manifests hold, and Files says where each stored object that they have made was last written.
	Written   map[podspec.Ref]desired.Resource
	Files     map[podspec.Ref]string
	Obstacles map[podspec.Ref]Obstacle
	events    *eventLog
}

// View is nil on a machine that has had no workloads.
func (p *Plane) View() *View {
	c := p.active.Load()
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	view := &View{
		Store:     c.store,
		Written:   map[podspec.Ref]desired.Resource{},
		Files:     map[podspec.Ref]string{},
		Obstacles: maps.Clone(c.obstacles),
		events:    &c.events,
	}
	for ref, last := range c.records {
		view.Files[ref] = last.File
	}
	for _, resource := range c.manifests.Resources {
		view.Written[resource.Ref] = resource
		view.Files[resource.Ref] = resource.File
	}
	return view
}

// Events are an object's, the oldest first.
func (v *View) Events(object cache.Object) []Event { return v.events.of(object) }

// ClaimProblem says why a claim will not be bound without help, or is "".
func (v *View) ClaimProblem(claim *v1.PersistentVolumeClaim) string { return v.events.problemOf(claim) }

// RolledBack reports whether a Deployment has gone back from the template of its manifest to an earlier one.
func (v *View) RolledBack(deployment *appsv1.Deployment) bool {
	ref := v.Store.RefOf(deployment)
	resource, written := v.Written[ref]
	if !written || v.Obstacles[ref].Kind != 0 {
		return false
	}
	wanted, stored := authored(resource).(*appsv1.Deployment), deployment.DeepCopy()
	v.Store.Rules(wanted).Default(wanted)
	wanted.Spec.Template.Annotations, stored.Spec.Template.Annotations = authoredAnnotations(wanted), authoredAnnotations(stored)
	return !equality.Semantic.DeepEqual(wanted.Spec.Template, stored.Spec.Template)
}

func authoredAnnotations(deployment *appsv1.Deployment) map[string]string {
	annotations := deployment.Spec.Template.Annotations
	for _, key := range restartAnnotations() {
		delete(annotations, key)
	}
	return annotations
}
