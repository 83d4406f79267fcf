package autoscaling

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/quantity"
)

// A v1 object carries in these what it has no fields for, so that a client which reads and writes it loses nothing.
const (
	metricsAnnotation    = "autoscaling.alpha.kubernetes.io/metrics"
	statusesAnnotation   = "autoscaling.alpha.kubernetes.io/current-metrics"
	conditionsAnnotation = "autoscaling.alpha.kubernetes.io/conditions"
	behaviorAnnotation   = "autoscaling.alpha.kubernetes.io/behavior"
)

// annotations are those of a v1 object.
type annotations struct {
	metrics    []autoscalingv1.MetricSpec
	statuses   []autoscalingv1.MetricStatus
	conditions []v2.HorizontalPodAutoscalerCondition
	behavior   *carriedBehavior
	// others also has those of the four that cannot be read, for validation to refuse.
	others map[string]string
}

func readAnnotations(all map[string]string) annotations {
	read := annotations{others: maps.Clone(all)}
	take(read.others, metricsAnnotation, &read.metrics)
	take(read.others, statusesAnnotation, &read.statuses)
	take(read.others, conditionsAnnotation, &read.conditions)
	take(read.others, behaviorAnnotation, &read.behavior)
	if len(read.others) == 0 {
		read.others = nil
	}
	return read
}

func take[T any](from map[string]string, key string, into *T) {
	var decoded T
	if text, present := from[key]; present && !hasOversizedQuantity(text) && json.Unmarshal([]byte(text), &decoded) == nil {
		*into = decoded
		delete(from, key)
	}
}

// hasOversizedQuantity does for an annotation what the limits on a request do for its fields.
func hasOversizedQuantity(text string) bool {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	// Decoding ignores the case of a key, and folds some other letters into these.
	keys := []string{"targetValue", "averageValue", "targetAverageValue", "currentValue", "currentAverageValue", "tolerance"}
	isQuantity := false
	for {
		token, err := decoder.Token()
		if err != nil {
			return false
		}
		word, _ := token.(string)
		if number, isNumber := token.(json.Number); isNumber {
			word = number.String()
		}
		if isQuantity && quantity.Oversized(word) {
			return true
		}
		isQuantity = slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, word) })
	}
}

func (a annotations) write() map[string]string {
	all := map[string]string{}
	maps.Copy(all, a.others)
	put(all, metricsAnnotation, a.metrics, len(a.metrics) > 0)
	put(all, statusesAnnotation, a.statuses, len(a.statuses) > 0)
	put(all, conditionsAnnotation, a.conditions, len(a.conditions) > 0)
	put(all, behaviorAnnotation, a.behavior, a.behavior != nil)
	if len(all) == 0 {
		return nil
	}
	return all
}

func put[T any](into map[string]string, key string, value T, present bool) {
	if present {
		// These types always encode.
		text, _ := json.Marshal(value)
		into[key] = string(text)
	}
}

func validateAnnotations(c *apifield.Checker, a autoscaler) {
	for _, key := range []string{metricsAnnotation, statusesAnnotation, conditionsAnnotation, behaviorAnnotation} {
		_, unread := a.Annotations[key]
		c.ForbidIf(unread, field.NewPath("metadata", "annotations").Key(key), "is not the JSON that autoscaling/v1 has there; remove it, and use autoscaling/v2")
	}
}

// carriedBehavior has no tags, as Kubernetes writes this annotation with its Go fields' names.
type carriedBehavior struct {
	ScaleUp, ScaleDown *carriedRules
}

type carriedRules struct {
	StabilizationWindowSeconds *int32
	SelectPolicy               *v2.ScalingPolicySelect
	Policies                   []carriedPolicy
	Tolerance                  *resource.Quantity
}

type carriedPolicy struct {
	Type          v2.HPAScalingPolicyType
	Value         int32
	PeriodSeconds int32
}

func behaviorFromV2(behavior *v2.HorizontalPodAutoscalerBehavior) *carriedBehavior {
	if behavior == nil {
		return nil
	}
	return &carriedBehavior{ScaleUp: rulesFromV2(behavior.ScaleUp), ScaleDown: rulesFromV2(behavior.ScaleDown)}
}

func rulesFromV2(rules *v2.HPAScalingRules) *carriedRules {
	if rules == nil {
		return nil
	}
	carried := &carriedRules{StabilizationWindowSeconds: rules.StabilizationWindowSeconds, SelectPolicy: rules.SelectPolicy, Tolerance: rules.Tolerance}
	for _, policy := range rules.Policies {
		carried.Policies = append(carried.Policies, carriedPolicy(policy))
	}
	return carried
}

func (b *carriedBehavior) toV2() *v2.HorizontalPodAutoscalerBehavior {
	if b == nil {
		return nil
	}
	return &v2.HorizontalPodAutoscalerBehavior{ScaleUp: b.ScaleUp.toV2(), ScaleDown: b.ScaleDown.toV2()}
}

func (r *carriedRules) toV2() *v2.HPAScalingRules {
	if r == nil {
		return nil
	}
	rules := &v2.HPAScalingRules{StabilizationWindowSeconds: r.StabilizationWindowSeconds, SelectPolicy: r.SelectPolicy, Tolerance: r.Tolerance}
	for _, policy := range r.Policies {
		rules.Policies = append(rules.Policies, v2.HPAScalingPolicy(policy))
	}
	return rules
}
