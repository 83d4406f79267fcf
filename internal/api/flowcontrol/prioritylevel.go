package flowcontrol

import (
	"math"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

type priorityLevel = *flowcontrolv1.PriorityLevelConfiguration

const (
	maxQueues = 10_000_000
	// handBits is how much of a flow's hash can go into the choice of its queues.
	handBits = 60
	// zeroSharesAnnotation belongs to the conversion of an older version of the group.
	zeroSharesAnnotation = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares"
)

// PriorityLevelConfigurations returns the catalogue entry.
func PriorityLevelConfigurations() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: flowcontrolv1.SchemeGroupVersion.WithResource("prioritylevelconfigurations"),
		Kind:                 "PriorityLevelConfiguration",
		UnconditionalUpdate:  true,
	}, &flowcontrolv1.PriorityLevelConfiguration{}, &flowcontrolv1.PriorityLevelConfigurationList{}, catalog.Rules[priorityLevel]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      defaultLevel,
		PrepareCreate: func(level priorityLevel) {
			level.Status = flowcontrolv1.PriorityLevelConfigurationStatus{}
			level.Generation = 1
		},
		PrepareUpdate: func(level, old priorityLevel) {
			level.Status = old.Status
			catalog.NextGeneration(level, old, apifield.Equal(level.Spec, old.Spec))
		},
		Validate: validateLevel,
		PrepareStatus: func(level, old priorityLevel) {
			level.Spec = old.Spec
			metav1.ResetObjectMetaForStatus(level, old)
		},
		ValidateStatus: func(c *apifield.Checker, level, _ priorityLevel) {
			validateConditionTypes(c, apifield.Strings(level.Status.Conditions,
				func(condition flowcontrolv1.PriorityLevelConfigurationCondition) string {
					return string(condition.Type)
				}))
		},
		Columns: []columns.Column[priorityLevel]{
			columns.Name[priorityLevel](),
			columns.Text("Type", "Whether the level's requests are limited.", func(level priorityLevel) string { return string(level.Spec.Type) }),
			optionalCount("NominalConcurrencyShares", "The level's part of the server's seats.", func(level priorityLevel) *int32 {
				if level.Spec.Limited == nil {
					return nil
				}
				return level.Spec.Limited.NominalConcurrencyShares
			}),
			queuingCount("Queues", "How many queues the level has.", func(queuing *flowcontrolv1.QueuingConfiguration) int32 { return queuing.Queues }),
			queuingCount("HandSize", "How many queues one flow may use.", func(queuing *flowcontrolv1.QueuingConfiguration) int32 { return queuing.HandSize }),
			queuingCount("QueueLengthLimit", "How many requests a queue holds.", func(queuing *flowcontrolv1.QueuingConfiguration) int32 { return queuing.QueueLengthLimit }),
			columns.Age[priorityLevel](),
		},
	})
}

// optionalCount is a column of numbers, which says none for a level that has no such field.
func optionalCount(name, description string, count func(priorityLevel) *int32) columns.Column[priorityLevel] {
	none := columns.Text(name, description, func(priorityLevel) string { return columns.None })
	column := none
	column.AddCell = func(row *metav1.TableRow, level priorityLevel, now time.Time) {
		if value := count(level); value != nil {
			row.Cells = append(row.Cells, int64(*value))
			return
		}
		none.AddCell(row, level, now)
	}
	return column
}

func queuingCount(name, description string, count func(*flowcontrolv1.QueuingConfiguration) int32) columns.Column[priorityLevel] {
	return optionalCount(name, description, func(level priorityLevel) *int32 {
		if level.Spec.Limited == nil || level.Spec.Limited.LimitResponse.Queuing == nil {
			return nil
		}
		return new(count(level.Spec.Limited.LimitResponse.Queuing))
	})
}

func defaultLevel(level priorityLevel) {
	if exempt := level.Spec.Exempt; exempt != nil {
		apifield.Fill(&exempt.NominalConcurrencyShares, new(int32(0)))
		apifield.Fill(&exempt.LendablePercent, new(int32(0)))
	}
	limited := level.Spec.Limited
	if limited == nil {
		return
	}
	apifield.Fill(&limited.NominalConcurrencyShares, new(int32(30)))
	apifield.Fill(&limited.LendablePercent, new(int32(0)))
	if queuing := limited.LimitResponse.Queuing; queuing != nil {
		apifield.Fill(&queuing.Queues, 64)
		apifield.Fill(&queuing.HandSize, 8)
		apifield.Fill(&queuing.QueueLengthLimit, 50)
	}
}

func validateLevel(c *apifield.Checker, level priorityLevel) {
	const exempt, limited = flowcontrolv1.PriorityLevelEnablementExempt, flowcontrolv1.PriorityLevelEnablementLimited
	spec, at := level.Spec, field.NewPath("spec")
	_, hasAnnotation := level.Annotations[zeroSharesAnnotation]
	c.ForbidIf(hasAnnotation, field.NewPath("metadata", "annotations"), "may not hold "+zeroSharesAnnotation)
	apifield.InvalidIf(c, !keepsMandatoryLevel(level.Name, spec), at, level.Name, "is a mandatory level, of which only spec.exempt can be changed")
	apifield.InvalidIf(c, (level.Name == flowcontrolv1.PriorityLevelConfigurationNameExempt) != (spec.Type == exempt),
		at.Child("type"), spec.Type, "must be Exempt for the level exempt, and for no other")
	if spec.Type != exempt && spec.Type != limited {
		apifield.OneOf(c, at.Child("type"), spec.Type, exempt, limited)
		return
	}
	if unionMember(c, at.Child("limited"), spec.Limited != nil, spec.Type, limited) {
		validateLimited(c, at.Child("limited"), spec.Limited)
	}
	if spec.Exempt != nil && unionMember(c, at.Child("exempt"), true, spec.Type, exempt) {
		validateShares(c, at.Child("exempt"), *spec.Exempt.NominalConcurrencyShares, *spec.Exempt.LendablePercent)
	}
}

func validateShares(c *apifield.Checker, at *field.Path, shares, lendablePercent int32) {
	apifield.NonNegative(c, at.Child("nominalConcurrencyShares"), shares)
	apifield.InvalidIf(c, lendablePercent < 0 || lendablePercent > 100, at.Child("lendablePercent"), lendablePercent, "must be from 0 to 100")
}

func validateLimited(c *apifield.Checker, at *field.Path, limited *flowcontrolv1.LimitedPriorityLevelConfiguration) {
	const queue, reject = flowcontrolv1.LimitResponseTypeQueue, flowcontrolv1.LimitResponseTypeReject
	validateShares(c, at, *limited.NominalConcurrencyShares, *limited.LendablePercent)
	apifield.NonNegativeIfSet(c, at.Child("borrowingLimitPercent"), limited.BorrowingLimitPercent)
	response := limited.LimitResponse
	if response.Type != queue && response.Type != reject {
		apifield.OneOf(c, at.Child("limitResponse", "type"), response.Type, queue, reject)
		return
	}
	if at := at.Child("limitResponse", "queuing"); unionMember(c, at, response.Queuing != nil, response.Type, queue) {
		validateQueuing(c, at, response.Queuing)
	}
}

func validateQueuing(c *apifield.Checker, at *field.Path, queuing *flowcontrolv1.QueuingConfiguration) {
	queues, hand := queuing.Queues, queuing.HandSize
	apifield.InvalidIf(c, queuing.QueueLengthLimit < 1, at.Child("queueLengthLimit"), queuing.QueueLengthLimit, "must be at least 1")
	apifield.InvalidIf(c, queues < 1 || queues > maxQueues, at.Child("queues"), queues, "must be from 1 to 10000000")
	if hand < 1 || hand > queues {
		apifield.Invalid(c, at.Child("handSize"), hand, "must be from 1 to the number of queues")
		return
	}
	apifield.InvalidIf(c, math.Log2(float64(queues))*float64(hand) > handBits, at.Child("handSize"), hand, "is too large for so many queues: handSize times log2(queues) may be at most 60")
}
