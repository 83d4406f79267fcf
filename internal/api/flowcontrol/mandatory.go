package flowcontrol

import (
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"berth/internal/api/apifield"
)

// mandatorySchema returns the fixed spec of the FlowSchemas that keep administrators in, and give every request a level.
func mandatorySchema(name string) (spec flowcontrolv1.FlowSchemaSpec, isMandatory bool) {
	spec.PriorityLevelConfiguration.Name = name
	switch name {
	case flowcontrolv1.FlowSchemaNameExempt:
		spec.MatchingPrecedence = 1
		spec.Rules = allRequestsOf("system:masters")
	case flowcontrolv1.FlowSchemaNameCatchAll:
		spec.MatchingPrecedence = flowcontrolv1.FlowSchemaMaxMatchingPrecedence
		spec.DistinguisherMethod = &flowcontrolv1.FlowDistinguisherMethod{Type: flowcontrolv1.FlowDistinguisherMethodByUserType}
		spec.Rules = allRequestsOf("system:unauthenticated", "system:authenticated")
	default:
		return spec, false
	}
	return spec, true
}

func allRequestsOf(groups ...string) []flowcontrolv1.PolicyRulesWithSubjects {
	all := []string{wildcard}
	rule := flowcontrolv1.PolicyRulesWithSubjects{
		ResourceRules:    []flowcontrolv1.ResourcePolicyRule{{Verbs: all, APIGroups: all, Resources: all, Namespaces: all, ClusterScope: true}},
		NonResourceRules: []flowcontrolv1.NonResourcePolicyRule{{Verbs: all, NonResourceURLs: all}},
	}
	for _, group := range groups {
		rule.Subjects = append(rule.Subjects, flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: group}})
	}
	return []flowcontrolv1.PolicyRulesWithSubjects{rule}
}

// keepsMandatoryLevel is false if a spec changes what is fixed in a level of that name. The exempt level's shares are not fixed.
func keepsMandatoryLevel(name string, spec flowcontrolv1.PriorityLevelConfigurationSpec) bool {
	switch name {
	case flowcontrolv1.PriorityLevelConfigurationNameExempt:
		return spec.Type == flowcontrolv1.PriorityLevelEnablementExempt && spec.Limited == nil
	case flowcontrolv1.PriorityLevelConfigurationNameCatchAll:
		return apifield.Equal(spec, flowcontrolv1.PriorityLevelConfigurationSpec{
			Type: flowcontrolv1.PriorityLevelEnablementLimited,
			Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
				NominalConcurrencyShares: new(int32(5)),
				LendablePercent:          new(int32(0)),
				LimitResponse:            flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
			},
		})
	}
	return true
}
