package jobs

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/podspec"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

const (
	indexKey      = batchv1.JobCompletionIndexAnnotation
	indexVariable = "JOB_COMPLETION_INDEX"
	noIndex       = -1
)

// tracked reports whether a pod has the finalizer that keeps it until its end has been counted.
func tracked(pod *v1.Pod) bool { return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) }

func track(pod *v1.Pod) {
	if !tracked(pod) {
		pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	}
}

func setTracking(pod *v1.Pod, on bool) reconcile.Write {
	changed := pod.DeepCopy()
	changed.Finalizers = slices.DeleteFunc(changed.Finalizers, func(f string) bool { return f == batchv1.JobTrackingFinalizer })
	if on {
		track(changed)
	}
	return reconcile.Write{Verb: reconcile.SetOwnership, Object: changed}
}

func indexed(job *batchv1.Job) bool { return *job.Spec.CompletionMode == batchv1.IndexedCompletion }

func completions(job *batchv1.Job) int { return int(ptr.Deref(job.Spec.Completions, 0)) }

// indexOf returns noIndex unless the pod has one of the Job's present indexes.
func indexOf(job *batchv1.Job, pod *v1.Pod) int {
	if index, err := strconv.Atoi(pod.Annotations[indexKey]); indexed(job) && err == nil && index >= 0 && index < completions(job) {
		return index
	}
	return noIndex
}

// attempts are an index's earlier failures, which each of its pods passes on to the next.
type attempts struct{ counted, ignored int }

func (a attempts) total() int { return a.counted + a.ignored }

func attemptsBefore(pod *v1.Pod) (a attempts) {
	a.counted, _ = strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
	a.ignored, _ = strconv.Atoi(pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation])
	return a
}

func newPod(owner workload.Owner, job *batchv1.Job, index int, before attempts, suffix string) *v1.Pod {
	if index != noIndex {
		suffix = fmt.Sprintf("%d-%s", index, suffix)
	}
	pod := owner.NewPod(&job.Spec.Template, suffix)
	track(pod)
	if index == noIndex {
		return pod
	}
	pod.Spec.Hostname = fmt.Sprintf("%s-%d", job.Name, index)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, indexKey, strconv.Itoa(index))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, indexKey, strconv.Itoa(index))
	if job.Spec.BackoffLimitPerIndex != nil {
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(before.counted)
	}
	if before.ignored > 0 {
		pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = strconv.Itoa(before.ignored)
	}
	for container := range podspec.Containers(&pod.Spec) {
		if !slices.ContainsFunc(container.Env, func(variable v1.EnvVar) bool { return variable.Name == indexVariable }) {
			container.Env = append(container.Env, v1.EnvVar{Name: indexVariable, ValueFrom: &v1.EnvVarSource{
				FieldRef: &v1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.labels['" + indexKey + "']"},
			}})
		}
	}
	return pod
}

func containerStatuses(pod *v1.Pod) []v1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// endOf is the last moment at which a finished pod is known to have done anything.
func endOf(pod *v1.Pod) time.Time {
	times := []time.Time{pod.CreationTimestamp.Time, workload.Condition(pod, v1.PodReady).LastTransitionTime.Time}
	for _, container := range containerStatuses(pod) {
		if exit := container.State.Terminated; exit != nil {
			times = append(times, exit.FinishedAt.Time)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
