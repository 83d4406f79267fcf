package catalog

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Resource is one entry of the catalogue. Define makes one.
type Resource struct {
	// GroupVersionResource has the plural name, and the storage version.
	schema.GroupVersionResource
	// OtherVersions are served too, by conversion from the storage version.
	OtherVersions []Version
	Kind          string
	ShortNames    []string
	Categories    []string
	Namespaced    bool

	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// UnconditionalUpdate lets a PUT leave out the resource version.
	UnconditionalUpdate bool
	// ReturnDeletedObject answers a delete with the object, and not with a Status.
	ReturnDeletedObject bool

	// Encrypted objects are stored under the cluster's key for Secrets.
	Encrypted bool
	// Ephemeral objects are many and seldom read. They expire, and have no watch cache and no garbage collection.
	Ephemeral bool
	// Heartbeat objects can be created in a full store, as their writers would otherwise count as lost.
	Heartbeat bool
	// Policy objects decide about other requests. A write returns only when the server's cache shows it.
	Policy bool
	// Index is nil for a resource that needs none.
	Index *Index

	// OrphanByDefault keeps the dependents when a delete names no propagation policy.
	OrphanByDefault bool
	// RarelyOwner spares a foreground deletion the search of the store for each such object's own dependents.
	RarelyOwner bool
	// DeletedFirst objects are gone before the rest of a terminating namespace is deleted, which they may use while they stop.
	DeletedFirst bool

	// Deleted marks a custom resource that has just gone with its objects. It is not served, and stays only until their dependents have been collected.
	Deleted bool

	// Scale is nil for a resource without that subresource.
	Scale *Scale
	Strategy
}

// Strategy is a resource's Rules for callers that do not know its Go type.
// Its functions take objects of the storage version only, and are never nil.
type Strategy struct {
	New     func() Object
	NewList func() runtime.Object

	PrepareStored  func(object Object)
	Default        func(object Object)
	PrepareCreate  func(object Object)
	PrepareUpdate  func(object, old Object)
	Validate       func(object Object) field.ErrorList
	ValidateUpdate func(object, old Object) field.ErrorList
	Warnings       func(object, old Object) []string

	// Fields are those that a field selector may name, with metadata.name and metadata.namespace.
	Fields  func(object Object) fields.Set
	Columns []metav1.TableColumnDefinition
	// Row has a cell for each column.
	Row func(object Object, now time.Time) metav1.TableRow

	// Status is nil for a resource without that subresource.
	Status *Status
}

// Status holds the rules for a write to the status subresource.
type Status struct {
	Prepare  func(object, old Object)
	Validate func(object, old Object) field.ErrorList
}

// Index is one of a resource's Fields, by which the watch cache finds objects and watchers without a scan.
type Index struct {
	Field string
	Value func(object Object) string
}

// Scale maps an object to the scale subresource.
type Scale struct {
	Get func(object Object) (desired, current int32, selector string)
	Set func(object Object, desired int32)
}

// Version is a version of a resource that is served but not stored. DefineVersion makes one.
type Version struct {
	// GroupVersion may be of another group than the storage version.
	schema.GroupVersion
	New     func() Object
	NewList func() runtime.Object
	// ToStorage and FromStorage set every field of out, which may share memory with in.
	ToStorage   func(in, out Object)
	FromStorage func(in, out Object)
	// Fields, if set, has the storage version's name of each field that a selector may name.
	Fields map[string]string
	// Validate, if set, adds rules for writes to this version. It sees them converted. On a create, old is nil.
	Validate func(object, old Object) field.ErrorList
}

// GroupKind returns the name by which owner references know the resource.
func (r *Resource) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// GroupVersions returns all that are served, the storage version first.
func (r *Resource) GroupVersions() []schema.GroupVersion {
	versions := []schema.GroupVersion{r.GroupVersion()}
	for _, other := range r.OtherVersions {
		versions = append(versions, other.GroupVersion)
	}
	return versions
}

// StoragePath is the prefix of a built-in resource's keys in a store. It has no dot, unlike the group that begins a custom resource's.
func (r *Resource) StoragePath() string { return r.Resource }
