package admission

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/quota"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/podspec"
)

// resourceQuota refuses a write that would take a namespace past a quota. It counts the stored objects, and not a quota's status,
// so a quota holds from its first moment, and what is deleted is free at once.
type resourceQuota struct {
	stored  Stores
	catalog *catalog.Catalog
	ledgers *ledgers
}

func (resourceQuota) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

// charge is what a write adds to one quota.
type charge struct {
	quota *v1.ResourceQuota
	added v1.ResourceList
}

func (r resourceQuota) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if written, isQuota := write.GetObject().(*v1.ResourceQuota); isQuota && write.GetSubresource() == "" {
		r.warnOfUnknownCounts(ctx, written)
	}
	// Only a write that is stored has a guard.
	guard := etcd.GuardOf(ctx)
	if subresource := write.GetSubresource(); guard == nil || write.GetNamespace() == "" || subresource != "" && subresource != "resize" {
		return nil
	}
	quotas, err := lookup.List[*v1.ResourceQuota](ctx, r.stored, write.GetNamespace(), false)
	if err != nil {
		return err
	}
	now := time.Now()
	var charges []charge
	for _, limit := range quotas {
		if err := checkStated(write, limit); err != nil {
			return forbid(write, err)
		}
		if added := addedBy(write, limit, now); len(added) > 0 {
			charges = append(charges, charge{limit, added})
		}
	}
	if len(charges) == 0 {
		return nil
	}

	resource := write.GetResource().GroupResource()
	ledger, err := r.ledgers.open(ctx, guard, write.GetNamespace()+"/"+resource.String())
	if err != nil {
		return err
	}
	// Deletes do not pass the ledger, so its figures may be too high. Only a refusal needs the true ones.
	if !ledger.knows(charges) || exceeded(charges, ledger.used) != nil {
		objects, err := r.storedLike(ctx, write)
		if err != nil {
			return err
		}
		ledger.recount(quotas, func(limit *v1.ResourceQuota) v1.ResourceList { return quota.Used(limit, resource, now, objects...) })
	}
	if err := exceeded(charges, ledger.used); err != nil {
		return forbid(write, err)
	}
	ledger.pending = charges
	return nil
}

// storedLike returns the namespace's objects of the written resource. Of a custom resource, only their number matters.
func (r resourceQuota) storedLike(ctx context.Context, write admission.Attributes) ([]runtime.Object, error) {
	if _, isCustom := write.GetObject().(runtime.Unstructured); !isCustom {
		return r.stored.List(ctx, write.GetObject(), write.GetNamespace(), true)
	}
	count, err := r.stored.CountCustom(ctx, write.GetResource().GroupResource(), write.GetNamespace())
	return slices.Repeat([]runtime.Object{write.GetObject()}, count), err
}

func (r resourceQuota) warnOfUnknownCounts(ctx context.Context, written *v1.ResourceQuota) {
	for _, name := range slices.Sorted(maps.Keys(written.Spec.Hard)) {
		if counted := r.catalog.Snapshot().Lookup(quota.ResourceOf(name)); counted == nil || !counted.Namespaced || counted.Ephemeral {
			warning.AddWarning(ctx, "", fmt.Sprintf("spec.hard[%s]: limits nothing; name a namespace's resource in the plural and with its group, as in count/deployments.apps", name))
		}
	}
}

// checkStated refuses a new pod that a quota could not count.
func checkStated(write admission.Attributes, limit *v1.ResourceQuota) error {
	pod, isPod := write.GetObject().(*v1.Pod)
	if !isPod || write.GetOperation() != admission.Create {
		return nil
	}
	byClass := slices.ContainsFunc(quota.Scopes(limit), func(scope v1.ScopedResourceSelectorRequirement) bool {
		return scope.ScopeName == v1.ResourceQuotaScopePriorityClass
	})
	if byClass && pod.Spec.PriorityClassName == "" && podspec.Priority(&pod.Spec) != 0 {
		return fmt.Errorf("quota %s goes by PriorityClass; set priorityClassName in place of priority", limit.Name)
	}
	if missing := quota.Unstated(limit, pod); len(missing) > 0 && quota.InScope(limit, pod) {
		return fmt.Errorf("failed quota: %s: must specify %s", limit.Name, strings.Join(missing, "; "))
	}
	return nil
}

// addedBy has only the amounts that grow, so that a namespace which is over its quota can still shrink.
func addedBy(write admission.Attributes, limit *v1.ResourceQuota, now time.Time) v1.ResourceList {
	resource := write.GetResource().GroupResource()
	added := quota.Used(limit, resource, now, write.GetObject())
	var before v1.ResourceList
	if write.GetOperation() == admission.Update {
		before = quota.Used[runtime.Object](limit, resource, now, write.GetOldObject())
	}
	for name, amount := range added {
		amount.Sub(before[name])
		added[name] = amount
		if amount.Sign() <= 0 {
			delete(added, name)
		}
	}
	return added
}

func exceeded(charges []charge, usedOf func(*v1.ResourceQuota) v1.ResourceList) error {
	for _, charge := range charges {
		used := usedOf(charge.quota)
		after := podspec.Sum(used, charge.added)
		over := slices.DeleteFunc(slices.Sorted(maps.Keys(charge.added)), func(name v1.ResourceName) bool {
			return new(after[name]).Cmp(charge.quota.Spec.Hard[name]) <= 0
		})
		show := func(amounts v1.ResourceList) string {
			return strings.Join(apifield.Strings(over, func(name v1.ResourceName) string { return fmt.Sprintf("%s=%s", name, new(amounts[name])) }), ",")
		}
		if len(over) > 0 {
			return errors.New("exceeded quota: " + charge.quota.Name + ", requested: " + show(charge.added) + ", used: " + show(used) + ", limited: " + show(charge.quota.Spec.Hard))
		}
	}
	return nil
}
