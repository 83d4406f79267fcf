package replicasets

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/controllertest"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

func TestUnsupportedPodsAreTriedSeldomAndDoNotPileUp(t *testing.T) {
	w := controllertest.New(t)
	w.Write(reconcile.Create, controllertest.With(w, &v1.ReplicationController{}, "metadata: {name: web}, "+
		"spec: {replicas: 2, template: {metadata: {labels: {app: a}}, spec: {securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}, containers: [{name: a, image: a}]}}}"))
	made := 0
	controller := ForReplicationControllers(w.State, func() string {
		made++
		return fmt.Sprint(made)
	})
	set := func() *appsv1.ReplicaSet { return asReplicaSet(w.ReplicationControllers.All()[0]) }
	began := w.Now
	for w.Now.Sub(began) <= time.Hour {
		_, wake := w.Settle(controller, "web")
		if reported := workload.ReplicaFailureIn(set().Status.Conditions); made > 4 && (reported.Reason != workload.ReasonUnsupported || !reported.Since.Time.Equal(began)) {
			t.Fatalf("at %s the condition is %+v", w.Now, reported)
		}
		for _, pod := range w.Pods.All() {
			w.Write(reconcile.UpdateStatus, controllertest.With(w, pod, "status: {phase: Failed, reason: Unsupported}"))
		}
		if !wake.IsZero() {
			w.Now = wake
		}
	}
	if made != 4+2*12 || len(w.Pods.All()) != 4 {
		t.Errorf("%d pods were made in an hour, and %d are left", made, len(w.Pods.All()))
	}

	w.Now = began.Add(time.Hour + 2*time.Second)
	w.Write(reconcile.Update, controllertest.With(w, w.ReplicationControllers.All()[0], "spec: {template: {spec: {securityContext: null}}}"))
	if changes, _ := w.Settle(controller, "web"); len(changes) != 2 {
		t.Errorf("a mended template leads to %v", changes)
	}
}
