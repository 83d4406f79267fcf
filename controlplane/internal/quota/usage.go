// Package quota works out what objects use of a ResourceQuota, and whether they are within a LimitRange. It is pure.
package quota

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"

	"berth/internal/api/core"
	"berth/internal/api/podspec"
	"berth/internal/api/storage"
	"berth/internal/controller/workload"
)

const (
	countPrefix  = "count/"
	limitsPrefix = "limits."
	classInfix   = ".storageclass.storage.k8s.io/"
)

// ResourceOf returns the resource whose objects use up an amount.
func ResourceOf(name v1.ResourceName) schema.GroupResource {
	if counted, isCount := strings.CutPrefix(string(name), countPrefix); isCount {
		return schema.ParseGroupResource(counted)
	}
	switch {
	case name == v1.ResourceRequestsStorage || strings.Contains(string(name), classInfix):
		return v1.Resource("persistentvolumeclaims")
	case name == v1.ResourceServicesNodePorts || name == v1.ResourceServicesLoadBalancers:
		return v1.Resource("services")
	case isPlainCount(name):
		return v1.Resource(string(name))
	}
	return v1.Resource("pods")
}

func isPlainCount(name v1.ResourceName) bool {
	return slices.Contains([]v1.ResourceName{
		v1.ResourceServices, v1.ResourceReplicationControllers, v1.ResourceQuotas, v1.ResourceSecrets, v1.ResourceConfigMaps, v1.ResourcePersistentVolumeClaims,
	}, name)
}

// Limited returns the names in a quota that a resource's objects use up.
func Limited(quota *v1.ResourceQuota, of schema.GroupResource) []v1.ResourceName {
	return slices.DeleteFunc(sortedNames(quota.Spec.Hard), func(name v1.ResourceName) bool { return ResourceOf(name) != of })
}

// Used returns what objects of one resource use of a quota, with an amount for each name that is Limited.
func Used[T runtime.Object](quota *v1.ResourceQuota, of schema.GroupResource, now time.Time, objects ...T) v1.ResourceList {
	used := v1.ResourceList{}
	for _, name := range Limited(quota, of) {
		used[name] = resource.Quantity{}
	}
	for _, object := range objects {
		if !InScope(quota, object) {
			continue
		}
		for name, amount := range usageOf(of, object, now) {
			if sum, limited := used[name]; limited {
				sum.Add(amount)
				used[name] = sum
			}
		}
	}
	return used
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func usageOf(of schema.GroupResource, object runtime.Object, now time.Time) v1.ResourceList {
	usage := v1.ResourceList{v1.ResourceName(countPrefix + of.String()): count(1)}
	if name := v1.ResourceName(of.String()); isPlainCount(name) {
		usage[name] = count(1)
	}
	switch object := object.(type) {
	case *v1.Pod:
		addPod(usage, object, now)
	case *v1.Service:
		addService(usage, object.Spec)
	case *v1.PersistentVolumeClaim:
		size := *object.Spec.Resources.Requests.Storage()
		if allocated := *object.Status.AllocatedResources.Storage(); allocated.Cmp(size) > 0 {
			size = allocated
		}
		usage[v1.ResourceRequestsStorage] = size
		class := v1.ResourceName(storage.ClassOfClaim(object) + classInfix)
		usage[class+v1.ResourceRequestsStorage] = size
		usage[class+v1.ResourcePersistentVolumeClaims] = count(1)
	}
	return usage
}

// ReleasedAt is when a deleted pod stops counting although it is still there, as on a lost node. It is zero for any other.
func ReleasedAt(pod *v1.Pod) time.Time {
	if pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(podspec.Seconds(*pod.DeletionGracePeriodSeconds))
}

func addPod(usage v1.ResourceList, pod *v1.Pod, now time.Time) {
	released := ReleasedAt(pod)
	if workload.Finished(pod) || !released.IsZero() && !now.Before(released) {
		return
	}
	usage[v1.ResourcePods] = count(1)
	for name, amount := range podspec.Held(pod) {
		usage[v1.DefaultResourceRequestsPrefix+name] = amount
		if !podspec.IsExtended(name) {
			usage[name] = amount
		}
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}) {
		usage[limitsPrefix+name] = amount
	}
}

func addService(usage v1.ResourceList, spec v1.ServiceSpec) {
	if spec.Type == v1.ServiceTypeLoadBalancer {
		usage[v1.ResourceServicesLoadBalancers] = count(1)
	}
	// The server has given out the node ports before it asks.
	withNodePort := slices.DeleteFunc(slices.Clone(spec.Ports), func(port v1.ServicePort) bool { return port.NodePort == 0 })
	usage[v1.ResourceServicesNodePorts] = count(len(withNodePort))
}

// Unstated returns the requests and limits of processors and memory that a quota limits and a pod's containers leave open.
func Unstated(quota *v1.ResourceQuota, pod *v1.Pod) (missing []string) {
	for _, name := range sortedNames(quota.Spec.Hard) {
		if !core.IsComputeQuota(name) {
			continue
		}
		plain, isLimit := strings.CutPrefix(strings.TrimPrefix(string(name), v1.DefaultResourceRequestsPrefix), limitsPrefix)
		states := func(resources v1.ResourceRequirements) bool {
			list := resources.Requests
			if isLimit {
				list = resources.Limits
			}
			_, set := list[v1.ResourceName(plain)]
			return set
		}
		var containers []string
		for container := range podspec.Containers(&pod.Spec) {
			if !states(container.Resources) && (pod.Spec.Resources == nil || !states(*pod.Spec.Resources)) {
				containers = append(containers, container.Name)
			}
		}
		if len(containers) > 0 {
			missing = append(missing, string(name)+" for: "+strings.Join(containers, ","))
		}
	}
	return missing
}
