package simulation

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api"
	"berth/internal/controller/cache"
	"berth/internal/controller/cronjobs"
	"berth/internal/controller/daemonsets"
	"berth/internal/controller/deployments"
	"berth/internal/controller/endpoints"
	"berth/internal/controller/jobs"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/replicasets"
	"berth/internal/controller/statefulsets"
)

func TestAnObjectSeenBeforeItsNamespacesPredecessorHasGoneIsTakenUp(t *testing.T) {
	type maker = func(*cache.State, func() string) reconcile.Controller
	plain := func(controller func(*cache.State) reconcile.Controller) maker {
		return func(state *cache.State, _ func() string) reconcile.Controller { return controller(state) }
	}
	meta := metav1.ObjectMeta{Namespace: "team", Name: "web", UID: "1"}
	labels := map[string]string{"app": "web"}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	template := v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	selecting := &v1.Service{ObjectMeta: meta, Spec: v1.ServiceSpec{Selector: labels}}
	for name, c := range map[string]struct {
		controller maker
		object     cache.Object
	}{
		"Deployment":     {plain(deployments.New), &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}}},
		"ReplicaSet":     {replicasets.ForReplicaSets, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Selector: selector, Template: template}}},
		"DaemonSet":      {daemonsets.New, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}},
		"StatefulSet":    {plain(statefulsets.New), &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}}},
		"CronJob":        {plain(cronjobs.New), &batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{Schedule: "@daily"}}},
		"Job":            {jobs.New, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Selector: selector, Template: template}}},
		"EndpointSlices": {endpoints.ForSlices, selecting},
		"Endpoints":      {plain(endpoints.ForEndpoints), selecting},
	} {
		state := cache.NewState(api.NewCatalog().Snapshot())
		key := cache.KeyOf(c.object)
		due := false
		controller := c.controller(state, func() string { return "abcde" })
		controller.Watch(func(changed cache.Key) { due = due || changed == key })
		creates := func() bool {
			writes := slices.Concat(controller.Plan(key, time.Now(), nil).Stages...)
			return slices.ContainsFunc(writes, func(write reconcile.Write) bool { return write.Verb == reconcile.Create })
		}
		predecessor := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", DeletionTimestamp: new(metav1.Now())}}
		state.Namespaces.Put(predecessor)
		state.Nodes.Put(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}})
		table := state.KindOf(c.object)
		rulesByKind()[table.Resource().Kind].Default(c.object)
		table.Put(c.object)
		due = false
		if creates() {
			t.Errorf("%s: something is created in a namespace that is being deleted", name)
		}
		state.Namespaces.Remove(predecessor)
		if !due || !creates() {
			t.Errorf("%s: once the namespace has gone, due is %t and creates is %t", name, due, creates())
		}
	}
}
