package controlplane

import (
	"context"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/aggregator"
	"berth/controlplane/internal/apiserver/rbac"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/controllers/apiservice"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
	"berth/internal/api/workloadspec"
)

// createBuiltIns makes what every cluster has, before the server answers. The writes go at once, so that etcd flushes them together.
func createBuiltIns(ctx context.Context, stores *registry.Registry, client *etcd.Client, service apiservice.Config, frontProxy *aggregator.Identity) error {
	var writes errgroup.Group
	writes.Go(func() error { return stores.CreateBuiltInClasses(ctx) })
	writes.Go(func() error { return service.Create(ctx, stores.CreateIfMissing) })
	writes.Go(func() error { return createNamedAccounts(ctx, stores, client) })
	writes.Go(func() error { return frontProxy.Publish(ctx, stores) })
	policy := []catalog.Object{rbac.ExtensionAuthenticationReader()}
	for _, role := range rbac.BuiltInRoles() {
		policy = append(policy, role)
	}
	for _, binding := range rbac.BuiltInBindings() {
		policy = append(policy, binding)
	}
	for _, builtIn := range policy {
		writes.Go(func() error {
			return stores.CreateOrRepair(ctx, builtIn, func(stored catalog.Object) catalog.Object { return rbac.Repaired(stored, builtIn) })
		})
	}
	return writes.Wait()
}

// createNamedAccounts migrates a store from before there were ServiceAccounts, whose workloads could name one that does not exist.
// Their next pods would be refused.
func createNamedAccounts(ctx context.Context, stores *registry.Registry, client *etcd.Client) error {
	const name = "service-accounts"
	migrations := etcd.Records[struct{}]{KV: client.KV, Prefix: "/berth/migrated/"}
	if _, revision, err := migrations.Get(ctx, name); err != nil || revision != 0 {
		return err
	}
	for _, like := range []runtime.Object{
		&v1.Pod{}, &v1.ReplicationController{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}, &batchv1.Job{}, &batchv1.CronJob{},
	} {
		// The caches have just been filled.
		objects, err := stores.List(ctx, like, "", false)
		if err != nil {
			return err
		}
		for _, object := range objects {
			account := accounts.Named(object.(catalog.Object).GetNamespace(), accountNamedBy(object.(catalog.Object)))
			if account.Name == "" {
				continue
			}
			if err := stores.CreateIfMissing(ctx, account); err != nil && !apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
				return err
			}
		}
	}
	_, err := migrations.Put(ctx, name, struct{}{}, 0)
	return err
}

func accountNamedBy(object catalog.Object) string {
	if pod, isPod := object.(*v1.Pod); isPod {
		return pod.Spec.ServiceAccountName
	}
	template, _ := workloadspec.TemplateOf(object)
	return template.Spec.ServiceAccountName
}
