package podspec

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// Kubernetes' limits on a container's restartPolicyRules.
const (
	maxRestartRules  = 20
	maxRuleExitCodes = 255
)

// Restarts reports whether a container runs again after an exit. A rule that matches goes before the container's
// restartPolicy, and that before the pod's. A run can have failed with the code 0, as when a probe has stopped it.
func Restarts(spec *v1.PodSpec, container *v1.Container, exitCode int32, failed bool) bool {
	if Ephemeral(spec, container.Name) != nil {
		return false
	}
	for _, rule := range container.RestartPolicyRules {
		if codes := rule.ExitCodes; codes != nil && slices.Contains(codes.Values, exitCode) == (codes.Operator == v1.ContainerRestartRuleOnExitCodesOpIn) {
			return true
		}
	}
	policy := spec.RestartPolicy
	if container.RestartPolicy != nil {
		policy = v1.RestartPolicy(*container.RestartPolicy)
	}
	return policy == v1.RestartPolicyAlways || policy == v1.RestartPolicyOnFailure && failed
}

func (c *checker) restartRules(at *field.Path, container *v1.Container) {
	apifield.OneOfIfSet(c, at.Child("restartPolicy"), container.RestartPolicy,
		v1.ContainerRestartPolicyAlways, v1.ContainerRestartPolicyOnFailure, v1.ContainerRestartPolicyNever)
	rules := container.RestartPolicyRules
	c.RequireIf(len(rules) > 0 && container.RestartPolicy == nil, at.Child("restartPolicy"), "restartPolicyRules need it")
	at = at.Child("restartPolicyRules")
	if len(rules) > maxRestartRules {
		c.Add(field.TooMany(at, len(rules), maxRestartRules))
	}
	for i, rule := range rules {
		at := at.Index(i)
		apifield.OneOf(c, at.Child("action"), rule.Action, v1.ContainerRestartRuleActionRestart, v1.ContainerRestartRuleActionRestartAllContainers)
		c.RequireIf(rule.ExitCodes == nil, at.Child("exitCodes"), "must say which exits the rule is for")
		if codes := rule.ExitCodes; codes != nil {
			apifield.OneOf(c, at.Child("exitCodes", "operator"), codes.Operator, v1.ContainerRestartRuleOnExitCodesOpIn, v1.ContainerRestartRuleOnExitCodesOpNotIn)
			if len(codes.Values) > maxRuleExitCodes {
				c.Add(field.TooMany(at.Child("exitCodes", "values"), len(codes.Values), maxRuleExitCodes))
			}
		}
	}
}
