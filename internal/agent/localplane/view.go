package localplane

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane/store"
	"berth/internal/agent/manifest"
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

// IsUnwanted reports whether a claim goes as soon as no pod has it.
func (v *View) IsUnwanted(claim *v1.PersistentVolumeClaim) bool {
	_, hasFile := v.Files[v.Store.RefOf(claim)]
	return !hasFile && !isMade(v.Store.State, claim)
}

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

// Listed are the stored objects that a manifest has made and the claims, and with defaults those of the manifests that are refused.
// They are in order of kind, namespace and name.
func (v *View) Listed() (objects []cache.Object) {
	refs := sets.KeySet(v.Files)
	for _, claim := range v.Store.State.PersistentVolumeClaims.All() {
		refs.Insert(v.Store.RefOf(claim))
	}
	for _, ref := range slices.SortedFunc(maps.Keys(refs), compareRefs) {
		if object := v.Find(ref); object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

// Find returns a stored object, or with its defaults one of the manifests that is refused, or nil.
func (v *View) Find(ref podspec.Ref) cache.Object {
	if stored := v.Store.Find(ref); stored != nil {
		return stored
	}
	resource, written := v.Written[ref]
	if !written {
		return nil
	}
	object := authored(resource)
	v.Store.Rules(object).Default(object)
	v.Store.Rules(object).PrepareCreate(object)
	return object
}

func compareRefs(a, b podspec.Ref) int {
	return cmp.Or(cmp.Compare(manifest.Rank(a.Kind), manifest.Rank(b.Kind)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
