// Package cache is the copy of the API's objects that the scheduler and the controllers read.
package cache

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/catalog"
	"berth/internal/api/ingressspec"
)

// DigestKey is the only key in the data of the State's ConfigMaps and Secrets, but for those that an Ingress can use. Its value is a hash of their real data.
const DigestKey = "digest"

// ManifestSecretUID marks a Secret that comes with its revision under DigestKey, from which alone its hash is made.
const ManifestSecretUID = "Secret"

// State has a table for every resource of the catalogue that is not ephemeral.
//
// The fields are the tables that controllers read by their Go type. Every other table holds only the metadata
// that garbage collection needs, so a new resource needs a field only if a controller reads more.
type State struct {
	Pods                   *Table[*v1.Pod]
	Nodes                  *Table[*v1.Node]
	Namespaces             *Table[*v1.Namespace]
	ConfigMaps             *Table[*v1.ConfigMap]
	Secrets                *Table[*v1.Secret]
	Leases                 *Table[*coordinationv1.Lease]
	Services               *Table[*v1.Service]
	Endpoints              *Table[*v1.Endpoints]
	EndpointSlices         *Table[*discoveryv1.EndpointSlice]
	ReplicationControllers *Table[*v1.ReplicationController]
	ReplicaSets            *Table[*appsv1.ReplicaSet]
	Deployments            *Table[*appsv1.Deployment]
	DaemonSets             *Table[*appsv1.DaemonSet]
	Jobs                   *Table[*batchv1.Job]
	StatefulSets           *Table[*appsv1.StatefulSet]
	ControllerRevisions    *Table[*appsv1.ControllerRevision]
	CronJobs               *Table[*batchv1.CronJob]
	PodDisruptionBudgets   *Table[*policyv1.PodDisruptionBudget]
	PersistentVolumes      *Table[*v1.PersistentVolume]
	PersistentVolumeClaims *Table[*v1.PersistentVolumeClaim]
	StorageClasses         *Table[*storagev1.StorageClass]
	Ingresses              *Table[*networkingv1.Ingress]
	IngressClasses         *Table[*networkingv1.IngressClass]
	NetworkPolicies        *Table[*networkingv1.NetworkPolicy]

	HorizontalPodAutoscalers *Table[*autoscalingv2.HorizontalPodAutoscaler]

	typed   []Kind
	current atomic.Pointer[tables]
	// The observers are added before any table is filled.
	objectObservers   []func(kind Kind, old, now Object)
	resourceObservers []func(changed Resource)
}

// tables are those of one snapshot of the catalogue.
type tables struct {
	ordered     []Kind
	byGroupKind map[schema.GroupKind]Kind
}

// NewState returns empty tables for a catalogue that has the built-in resources.
func NewState(snapshot *catalog.Snapshot) *State {
	s := &State{}
	addTyped(s, snapshot, &s.Pods)
	addTyped(s, snapshot, &s.Nodes)
	addTyped(s, snapshot, &s.Namespaces)
	addTyped(s, snapshot, &s.ConfigMaps)
	addTyped(s, snapshot, &s.Secrets)
	addTyped(s, snapshot, &s.Leases)
	addTyped(s, snapshot, &s.Services)
	addTyped(s, snapshot, &s.Endpoints)
	addTyped(s, snapshot, &s.EndpointSlices)
	addTyped(s, snapshot, &s.ReplicationControllers)
	addTyped(s, snapshot, &s.ReplicaSets)
	addTyped(s, snapshot, &s.Deployments)
	addTyped(s, snapshot, &s.DaemonSets)
	addTyped(s, snapshot, &s.Jobs)
	addTyped(s, snapshot, &s.StatefulSets)
	addTyped(s, snapshot, &s.ControllerRevisions)
	addTyped(s, snapshot, &s.CronJobs)
	addTyped(s, snapshot, &s.PodDisruptionBudgets)
	addTyped(s, snapshot, &s.PersistentVolumes)
	addTyped(s, snapshot, &s.PersistentVolumeClaims)
	addTyped(s, snapshot, &s.StorageClasses)
	addTyped(s, snapshot, &s.Ingresses)
	addTyped(s, snapshot, &s.IngressClasses)
	addTyped(s, snapshot, &s.NetworkPolicies)
	addTyped(s, snapshot, &s.HorizontalPodAutoscalers)
	s.ConfigMaps.trim = trimConfigMap
	s.Secrets.trim = trimSecret
	s.current.Store(newTables(s.typed))
	s.SetResources(snapshot)
	return s
}

func addTyped[T Typed](s *State, snapshot *catalog.Snapshot, table **Table[T]) {
	for _, entry := range snapshot.Resources() {
		if entry.New == nil {
			continue
		}
		if _, holds := entry.New().(T); holds {
			*table = newTable[T](ResourceOf(entry))
			s.typed = append(s.typed, *table)
			return
		}
	}
	panic(fmt.Sprintf("the catalogue has no resource of type %s", reflect.TypeFor[T]()))
}

// AddTable has the state hold whole objects of one more type, in place of their metadata. It must come before any controller subscribes.
func AddTable[T Typed](s *State, snapshot *catalog.Snapshot) (table *Table[T]) {
	addTyped(s, snapshot, &table)
	ordered := slices.Clone(s.Kinds())
	ordered[slices.Index(ordered, s.KindNamed(table.resource.GroupKind()))] = table
	s.current.Store(newTables(ordered))
	return table
}

func newTables(ordered []Kind) *tables {
	t := &tables{ordered: ordered, byGroupKind: map[schema.GroupKind]Kind{}}
	for _, kind := range ordered {
		t.byGroupKind[kind.Resource().GroupKind()] = kind
	}
	return t
}

// newMetadataTable stamps each object with its kind, by which KindOf finds the table.
func newMetadataTable(resource Resource) *Table[*metav1.PartialObjectMetadata] {
	table := newTable[*metav1.PartialObjectMetadata](resource)
	table.trim = func(object *metav1.PartialObjectMetadata) {
		object.SetGroupVersionKind(resource.GroupVersionKind)
		object.Annotations = nil
	}
	return table
}

// ConfigMapDigest returns what the State holds of a ConfigMap with that data. fmt prints a map in the order of its keys.
func ConfigMapDigest(configMap *v1.ConfigMap) string {
	return digest(fmt.Appendf(nil, "%q%q", configMap.Data, configMap.BinaryData))
}

// SecretDigest returns the hash of the real data of one of the State's Secrets.
func SecretDigest(secret *v1.Secret) string {
	if secret.Type == v1.SecretTypeServiceAccountToken {
		return digest(fmt.Appendf(nil, "%q", secret.Data))
	}
	return string(secret.Data[DigestKey])
}

// trimConfigMap also drops the annotations, in which kubectl keeps a copy of the data.
func trimConfigMap(configMap *v1.ConfigMap) {
	configMap.Data = map[string]string{DigestKey: ConfigMapDigest(configMap)}
	configMap.BinaryData = nil
	configMap.Annotations = nil
}

// trimSecret leaves the Secret of an account's token whole, as a controller fills it in.
func trimSecret(secret *v1.Secret) {
	if secret.Type == v1.SecretTypeServiceAccountToken {
		return
	}
	hashed := secret.Data
	if secret.UID == ManifestSecretUID {
		hashed = map[string][]byte{DigestKey: hashed[DigestKey]}
	}
	secret.Data = ingressspec.UsedOf(secret.Data)
	secret.Data[DigestKey] = []byte(digest(fmt.Appendf(nil, "%q", hashed)))
	secret.Annotations = nil
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// SetResources makes the tables those of a snapshot, and returns the new ones, for the caller to fill.
// It must not be called twice at once.
func (s *State) SetResources(snapshot *catalog.Snapshot) (added []Kind) {
	before := s.current.Load()
	var ordered []Kind
	for _, entry := range snapshot.Resources() {
		if entry.Ephemeral {
			continue
		}
		resource := ResourceOf(entry)
		resource.MetadataOnly = true
		kind := before.byGroupKind[entry.GroupKind()]
		if kind == nil || kind.Resource().MetadataOnly && kind.Resource() != resource {
			kind = newMetadataTable(resource)
			for _, observer := range s.objectObservers {
				observe(kind, observer)
			}
			added = append(added, kind)
		}
		ordered = append(ordered, kind)
	}
	s.current.Store(newTables(ordered))

	changed := slices.Clone(added)
	for _, kind := range before.ordered {
		if !slices.Contains(ordered, kind) {
			kind.remove()
			changed = append(changed, kind)
		}
	}
	for _, kind := range changed {
		for _, observer := range s.resourceObservers {
			observer(kind.Resource())
		}
	}
	return added
}

// ObserveObjects subscribes to every table, also to those that are added later.
func (s *State) ObserveObjects(changed func(kind Kind, old, now Object)) {
	s.objectObservers = append(s.objectObservers, changed)
	for _, kind := range s.Kinds() {
		observe(kind, changed)
	}
}

func observe(kind Kind, changed func(kind Kind, old, now Object)) {
	kind.Observe(func(old, now Object) { changed(kind, old, now) })
}

// ObserveResources has changed called after a table has been added or removed. The objects of a removed table are not reported as deleted.
func (s *State) ObserveResources(changed func(resource Resource)) {
	s.resourceObservers = append(s.resourceObservers, changed)
}

// Kinds returns all tables. The caller must not change the list.
func (s *State) Kinds() []Kind { return s.current.Load().ordered }

// KindNamed returns nil for a kind that has no table.
func (s *State) KindNamed(name schema.GroupKind) Kind { return s.current.Load().byGroupKind[name] }

// KindOf returns the table that an object belongs in. If its resource has left the catalogue, that is an empty table which is Removed.
func (s *State) KindOf(object Object) Kind {
	if metadata, isMetadata := object.(*metav1.PartialObjectMetadata); isMetadata {
		if kind := s.KindNamed(metadata.GroupVersionKind().GroupKind()); kind != nil {
			return kind
		}
		gone := newMetadataTable(Resource{GroupVersionKind: metadata.GroupVersionKind(), MetadataOnly: true})
		gone.remove()
		return gone
	}
	for _, kind := range s.typed {
		if kind.holds(object) {
			return kind
		}
	}
	panic(fmt.Sprintf("no table holds a %T", object))
}
