package fairness

import (
	"slices"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"berth/internal/api/catalog"
	"berth/internal/trust"
)

// The nodes' two bulky sorts of write have small levels that borrow nothing. Under load they wait there, where they hold
// up no Lease and no token. Events have the lesser share, so that they wait for the pods and not the pods for them.
const (
	podStatusLevel  = "node-pod-status"
	podStatusShares = 8
	eventsLevel     = "node-events"
	eventsShares    = 1
)

// IsBuiltIn reports whether every cluster has a level or a schema of that name.
func IsBuiltIn(name string) bool {
	return slices.ContainsFunc(slices.Concat(builtInLevels(), builtInSchemas()), func(object catalog.Object) bool { return object.GetName() == name })
}

// builtInLevels returns Kubernetes' levels and Berth's two.
func builtInLevels() []catalog.Object {
	levels := []catalog.Object{nodeLevel(podStatusLevel, podStatusShares), nodeLevel(eventsLevel, eventsShares)}
	for _, level := range slices.Concat(bootstrap.MandatoryPriorityLevelConfigurations, bootstrap.SuggestedPriorityLevelConfigurations) {
		levels = append(levels, level.DeepCopy())
	}
	return levels
}

// builtInSchemas leaves out Kubernetes' schemas for its scheduler and its controller manager, which Berth does not have.
func builtInSchemas() []catalog.Object {
	// An operator that is busy must not lose its Lease, in whichever namespace it runs.
	elections := bootstrap.SuggestedFlowSchemaSystemLeaderElection.DeepCopy()
	elections.Spec.Rules[0].Subjects = groupSubject(serviceaccount.AllServiceAccountsGroup)
	return []catalog.Object{
		bootstrap.MandatoryFlowSchemaExempt.DeepCopy(),
		bootstrap.SuggestedFlowSchemaProbes.DeepCopy(),
		elections,
		bootstrap.SuggestedFlowSchemaSystemNodeHigh.DeepCopy(),
		nodeSchema(podStatusLevel, "pods/status", ""),
		nodeSchema(eventsLevel, "events", "", "events.k8s.io"),
		bootstrap.SuggestedFlowSchemaSystemNodes.DeepCopy(),
		bootstrap.SuggestedFlowSchemaKubeSystemServiceAccounts.DeepCopy(),
		bootstrap.SuggestedFlowSchemaServiceAccounts.DeepCopy(),
		bootstrap.SuggestedFlowSchemaGlobalDefault.DeepCopy(),
		bootstrap.MandatoryFlowSchemaCatchAll.DeepCopy(),
	}
}

// nodeLevel has space for several waiting requests from each of 500 nodes.
func nodeLevel(name string, shares int32) *flowcontrolv1.PriorityLevelConfiguration {
	return &flowcontrolv1.PriorityLevelConfiguration{
		ObjectMeta: autoUpdated(name),
		Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
			Type: flowcontrolv1.PriorityLevelEnablementLimited,
			Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
				NominalConcurrencyShares: &shares,
				LendablePercent:          new(int32(0)),
				BorrowingLimitPercent:    new(int32(0)),
				LimitResponse: flowcontrolv1.LimitResponse{
					Type:    flowcontrolv1.LimitResponseTypeQueue,
					Queuing: &flowcontrolv1.QueuingConfiguration{Queues: 16, HandSize: 4, QueueLengthLimit: 250},
				},
			},
		},
	}
}

// nodeSchema sends the nodes' writes of one resource to the level of the same name.
func nodeSchema(name, resource string, groups ...string) *flowcontrolv1.FlowSchema {
	return &flowcontrolv1.FlowSchema{
		ObjectMeta: autoUpdated(name),
		Spec: flowcontrolv1.FlowSchemaSpec{
			PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: name},
			MatchingPrecedence:         450,
			DistinguisherMethod:        &flowcontrolv1.FlowDistinguisherMethod{Type: flowcontrolv1.FlowDistinguisherMethodByUserType},
			Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
				Subjects: groupSubject(trust.NodeGroup),
				ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
					Verbs: []string{"create", "update", "patch"}, APIGroups: groups, Resources: []string{resource}, Namespaces: []string{flowcontrolv1.NamespaceEvery},
				}},
			}},
		},
	}
}

func autoUpdated(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Annotations: map[string]string{flowcontrolv1.AutoUpdateAnnotationKey: "true"}}
}

func groupSubject(name string) []flowcontrolv1.Subject {
	return []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: name}}}
}
