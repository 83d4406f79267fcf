// Package cache is the copy of the API's objects that the scheduler and the controllers read.
package cache

import (
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// DigestKey is the only key in the data of the State's ConfigMaps and Secrets. Its value is a hash of their real data.
const DigestKey = "digest"

// State has a table for every kind but Event.
type State struct {
	Pods                   *Table[*v1.Pod]
	Nodes                  *Table[*v1.Node]
	Namespaces             *Table[*v1.Namespace]
	ConfigMaps             *Table[*v1.ConfigMap]
	Secrets                *Table[*v1.Secret]
	Leases                 *Table[*coordinationv1.Lease]
	Services               *Table[*v1.Service]
	Endpoints              *Table[*v1.Endpoints] //nolint:staticcheck // Clients still read them.
	EndpointSlices         *Table[*discoveryv1.EndpointSlice]
	ReplicationControllers *Table[*v1.ReplicationController]
	ReplicaSets            *Table[*appsv1.ReplicaSet]
	Deployments            *Table[*appsv1.Deployment]
	DaemonSets             *Table[*appsv1.DaemonSet]
	Jobs                   *Table[*batchv1.Job]

	// Kinds are all of the above.
	Kinds []Kind
}

// NewState returns empty tables.
func NewState() *State {
	s, core, apps := &State{}, v1.SchemeGroupVersion, appsv1.SchemeGroupVersion
	add(s, &s.Pods, core, "Pod", "pods")
	add(s, &s.Nodes, core, "Node", "nodes")
	add(s, &s.Namespaces, core, "Namespace", "namespaces")
	add(s, &s.ConfigMaps, core, "ConfigMap", "configmaps")
	add(s, &s.Secrets, core, "Secret", "secrets")
	add(s, &s.Leases, coordinationv1.SchemeGroupVersion, "Lease", "leases")
	add(s, &s.Services, core, "Service", "services")
	add(s, &s.Endpoints, core, "Endpoints", "endpoints")
	add(s, &s.EndpointSlices, discoveryv1.SchemeGroupVersion, "EndpointSlice", "endpointslices")
	add(s, &s.ReplicationControllers, core, "ReplicationController", "replicationcontrollers")
	add(s, &s.ReplicaSets, apps, "ReplicaSet", "replicasets")
	add(s, &s.Deployments, apps, "Deployment", "deployments")
	add(s, &s.DaemonSets, apps, "DaemonSet", "daemonsets")
	add(s, &s.Jobs, batchv1.SchemeGroupVersion, "Job", "jobs")
	s.Nodes.resource.Namespaced, s.Namespaces.resource.Namespaced = false, false
	// fmt prints a map in the order of its keys. kubectl keeps a copy of the data in an annotation.
	s.ConfigMaps.trim = func(c *v1.ConfigMap) {
		c.Data, c.BinaryData, c.Annotations = map[string]string{DigestKey: digest(fmt.Appendf(nil, "%q%q", c.Data, c.BinaryData))}, nil, nil
	}
	s.Secrets.trim = func(c *v1.Secret) {
		c.Data, c.Annotations = map[string][]byte{DigestKey: []byte(digest(fmt.Appendf(nil, "%q", c.Data)))}, nil
	}
	return s
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func add[T Typed](s *State, table **Table[T], version schema.GroupVersion, kind, plural string) {
	*table = newTable[T](Resource{GroupVersionKind: version.WithKind(kind), Plural: plural, Namespaced: true})
	s.Kinds = append(s.Kinds, *table)
}

// KindOf returns the table that an object belongs in.
func (s *State) KindOf(object Object) Kind {
	for _, kind := range s.Kinds {
		if kind.Holds(object) {
			return kind
		}
	}
	panic(fmt.Sprintf("cluster: no table holds a %T", object))
}
