package admission

import (
	"math"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// unit spells all the amounts of one message alike, so that they can be compared.
type unit struct {
	suffix string
	size   float64
	// steps is how many parts of the unit are told apart.
	steps float64
}

// unitFor picks the largest unit in which both amounts still show.
func unitFor(name v1.ResourceName, requested, allocatable resource.Quantity) unit {
	const gibibyte = 1 << 30
	inBytes := name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
	switch {
	case !inBytes:
		return unit{size: 1, steps: 1000}
	case requested.CmpInt64(gibibyte) >= 0 && allocatable.CmpInt64(gibibyte) >= 0:
		return unit{suffix: "Gi", size: gibibyte, steps: 100}
	}
	return unit{suffix: "Mi", size: 1 << 20, steps: 1}
}

// atLeast and atMost round apart, so that what does not fit never reads as if it did.
func (u unit) atLeast(amount resource.Quantity) string { return u.spell(amount, math.Ceil) }

func (u unit) atMost(amount resource.Quantity) string { return u.spell(amount, math.Floor) }

func (u unit) spell(amount resource.Quantity, round func(float64) float64) string {
	// A float's own error must not be rounded up to a step.
	steps := math.Round(amount.AsApproximateFloat64()*u.steps/u.size*1e9) / 1e9
	return strconv.FormatFloat(round(steps)/u.steps, 'f', -1, 64) + u.suffix
}
