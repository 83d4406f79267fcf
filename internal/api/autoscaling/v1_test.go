package autoscaling

import (
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	"sigs.k8s.io/yaml"

	"berth/internal/api/apifield"
)

const everything = `
metadata: {name: web, namespace: default, annotations: {mine: kept}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  behavior: {scaleUp: {tolerance: 50m}, scaleDown: {selectPolicy: Min, stabilizationWindowSeconds: 7}}
  metrics:
  - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 64Mi}}}
  - {type: ContainerResource, containerResource: {name: cpu, container: "1e345", target: {type: Utilization, averageUtilization: 60}}}
  - {type: Pods, pods: {metric: {name: rate, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 5}}}
  - {type: Object, object: {describedObject: {kind: Service, name: web}, metric: {name: rate}, target: {type: AverageValue, averageValue: 5}}}
  - {type: External, external: {metric: {name: queue}, target: {type: Value, value: 5}}}
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
status:
  desiredReplicas: 2
  conditions: [{type: AbleToScale, status: "True", reason: ReadyForNewScale, lastTransitionTime: "2030-01-01T00:00:00Z"}]
  currentMetrics: [{type: ""}, {type: Resource, resource: {name: cpu, current: {averageUtilization: 90, averageValue: 90m}}}]
`

func TestAV1ClientLosesNothing(t *testing.T) {
	var stored, back v2.HorizontalPodAutoscaler
	if err := yaml.UnmarshalStrict([]byte(everything), &stored); err != nil {
		t.Fatal(err)
	}
	setDefaults(&stored)
	var served autoscalingv1.HorizontalPodAutoscaler
	toV1(&stored, &served)
	if *served.Spec.TargetCPUUtilizationPercentage != 50 || *served.Status.CurrentCPUUtilizationPercentage != 90 || len(stored.Annotations) != 1 {
		t.Errorf("v1 is %v, and v2 has the annotations %v", &served, stored.Annotations)
	}
	fromV1(&served, &back)
	if !apifield.Equal(back, stored) {
		t.Errorf("got  %v\nwant %v", &back, &stored)
	}
}

func TestAnAnnotationThatCannotBeReadIsRefused(t *testing.T) {
	rules := HorizontalPodAutoscalers()
	for text, valid := range map[string]bool{
		`[{"type": "Resource", "resource": {"name": "memory", "targetAverageValue": "1Mi"}}]`:          true,
		`[{"type": "Resource", "resource": {"name": "memory", "targetAverageValue": "1e-999999999"}}]`: false,
		`[{"type": "Resource", "resource": {"name": "memory", "TARGETaveragevalue": 1e-999999999}}]`:   false,
		`[{"type": "Resource"`: false,
	} {
		served := autoscalingv1.HorizontalPodAutoscaler{Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			MaxReplicas: 1, ScaleTargetRef: autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"},
		}}
		served.Name, served.Namespace, served.Annotations = "web", "default", map[string]string{metricsAnnotation: text}
		var stored v2.HorizontalPodAutoscaler
		fromV1(&served, &stored)
		rules.Default(&stored)
		if errs := rules.Validate(&stored); (len(errs) == 0) != valid {
			t.Errorf("%s: got %v, want valid: %t", text, errs, valid)
		}
	}
}
