package workload

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KeepAnnotation is how many ready pods a Deployment forbids its ReplicaSet to go below, whatever its size.
// A Deployment that shrinks a set to be rid of unready pods cannot know that they are still unready when they go.
const KeepAnnotation = "io.berth.keep-ready"

// Keep is 0 for a set that no Deployment would take the annotation off again.
func Keep(set metav1.Object) int {
	if owner := metav1.GetControllerOfNoCopy(set); owner == nil || owner.Kind != "Deployment" {
		return 0
	}
	keep, _ := strconv.Atoi(set.GetAnnotations()[KeepAnnotation])
	return keep
}
