package endpoints

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// publisher writes the slices that carry one manager's label.
type publisher struct {
	state   *cache.State
	manager string
	suffix  func() string
	// keepsEmpty leaves one slice when there is no endpoint, which tells a reader that this is known.
	keepsEmpty bool
}

func (p publisher) watchSlices(enqueue func(cache.Key)) {
	cache.WatchNamespaceRemoval(p.state, p.state.Services, enqueue)
	p.state.EndpointSlices.Subscribe(func(old, now *discoveryv1.EndpointSlice) {
		for _, slice := range []*discoveryv1.EndpointSlice{old, now} {
			if slice != nil && slice.Labels[discoveryv1.LabelManagedBy] == p.manager {
				enqueue(cache.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]})
			}
		}
	})
}

// slicesOf returns an owner's slices, and those that an earlier owner of its name has orphaned, which would go stale.
func (p publisher) slicesOf(owner cache.Object) (owned, orphans []*discoveryv1.EndpointSlice) {
	foreign := func(slice *discoveryv1.EndpointSlice) bool {
		return slice.DeletionTimestamp != nil || slice.Namespace != owner.GetNamespace() ||
			slice.Labels[discoveryv1.LabelManagedBy] != p.manager || slice.Labels[discoveryv1.LabelServiceName] != owner.GetName()
	}
	if owner.GetDeletionTimestamp() == nil {
		orphans = slices.DeleteFunc(p.state.EndpointSlices.Uncontrolled(owner.GetNamespace()), foreign)
	}
	return slices.DeleteFunc(p.state.EndpointSlices.OwnedBy(owner.GetUID()), func(slice *discoveryv1.EndpointSlice) bool {
		return foreign(slice) || !metav1.IsControlledBy(slice, owner)
	}), orphans
}

// withdraw deletes an owner's slices.
func (p publisher) withdraw(owner cache.Object) reconcile.Plan {
	owned, orphans := p.slicesOf(owner)
	return thenDelete(reconcile.Plan{}, owner, owned, orphans)
}

func thenDelete(plan reconcile.Plan, owner cache.Object, owned, orphans []*discoveryv1.EndpointSlice) reconcile.Plan {
	if len(orphans) > 0 {
		// It may be this very owner that has orphaned them.
		plan = plan.Then(reconcile.Write{Verb: reconcile.Confirm, Object: owner})
	}
	var deletes []reconcile.Write
	for _, slice := range slices.Concat(owned, orphans) {
		deletes = append(deletes, reconcile.Write{Verb: reconcile.Delete, Object: slice})
	}
	return plan.Then(deletes...)
}

// publish makes an owner's slices hold the wanted endpoints. Deletes come last, so that no reader sees a gap.
func (p publisher) publish(owner workload.Owner, service *v1.Service, desired groups) reconcile.Plan {
	labels := labelsFor(service, owner.GetLabels())
	labels[discoveryv1.LabelServiceName] = service.Name
	labels[discoveryv1.LabelManagedBy] = p.manager
	stored, orphans := p.slicesOf(owner.Object)
	drafts := place(desired, stored)
	var placeholder *draft
	if len(desired) == 0 && p.keepsEmpty {
		if len(drafts) == 0 {
			drafts = []*draft{{group: group{family: discoveryv1.AddressTypeIPv4}}}
		}
		placeholder = drafts[0]
		drafts[0].ports = nil
	}
	var writes []reconcile.Write
	var emptied []*discoveryv1.EndpointSlice
	for _, d := range drafts {
		write := reconcile.Write{Verb: reconcile.Update, Event: &reconcile.Event{About: service, FailureReason: "FailedToUpdateEndpointSlices"}}
		slice := &discoveryv1.EndpointSlice{AddressType: d.family, Ports: d.ports, Endpoints: d.endpoints}
		switch {
		case len(d.endpoints) == 0 && d != placeholder:
			emptied = append(emptied, d.stored)
			continue
		case d.stored != nil && (d.changed() || !maps.Equal(d.stored.Labels, labels)):
			slice.ObjectMeta = d.stored.ObjectMeta
		case d.stored == nil && owner.GetDeletionTimestamp() == nil && !p.state.NamespaceTerminating(service.Namespace):
			write.Verb = reconcile.Create
			slice.ObjectMeta = metav1.ObjectMeta{
				Namespace:       service.Namespace,
				GenerateName:    service.Name + "-",
				Name:            service.Name + "-" + p.suffix(),
				OwnerReferences: []metav1.OwnerReference{owner.Reference()},
			}
		default:
			continue
		}
		slice.Labels = labels
		write.Object = slice
		writes = append(writes, write)
	}
	return thenDelete(reconcile.Do(writes...), owner.Object, emptied, orphans)
}
