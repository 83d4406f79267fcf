package jobs

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/controller/workload"
)

// matchFailurePolicy returns the action of the first rule that a failed pod matches, and why it does.
func matchFailurePolicy(policy *batchv1.PodFailurePolicy, pod *v1.Pod) (action batchv1.PodFailurePolicyAction, why string) {
	for i, rule := range ptr.Deref(policy, batchv1.PodFailurePolicy{}).Rules {
		if cause := matchOf(rule, pod); cause != "" {
			return rule.Action, fmt.Sprintf("pod %s %s, which matches rule %d of podFailurePolicy", pod.Name, cause, i)
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

func matchOf(rule batchv1.PodFailurePolicyRule, pod *v1.Pod) string {
	for _, pattern := range rule.OnPodConditions {
		if workload.Condition(pod, pattern.Type).Status == pattern.Status {
			return fmt.Sprintf("has the condition %s=%s", pattern.Type, pattern.Status)
		}
	}
	codes := rule.OnExitCodes
	if codes == nil {
		return ""
	}
	for _, container := range containerStatuses(pod) {
		exit := container.State.Terminated
		if exit != nil && exit.ExitCode != 0 && ptr.Deref(codes.ContainerName, container.Name) == container.Name &&
			slices.Contains(codes.Values, exit.ExitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
			return fmt.Sprintf("had container %s exit with code %d", container.Name, exit.ExitCode)
		}
	}
	return ""
}

// successRule returns the first rule of the success policy that is met.
func successRule(job *batchv1.Job, completed indexes) (rule int, met bool) {
	rule = slices.IndexFunc(ptr.Deref(job.Spec.SuccessPolicy, batchv1.SuccessPolicy{}).Rules, func(rule batchv1.SuccessPolicyRule) bool {
		reached := completed.count()
		needed := completions(job)
		if rule.SucceededIndexes != nil {
			named := parseIndexes(*rule.SucceededIndexes, completions(job))
			reached = completed.shared(named)
			needed = named.count()
		}
		return reached > 0 && reached >= int(ptr.Deref(rule.SucceededCount, int32(needed)))
	})
	return rule, rule >= 0
}
