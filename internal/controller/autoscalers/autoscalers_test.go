package autoscalers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api"
	"berth/internal/controller/cache"
	"berth/internal/controller/controllertest"
	"berth/internal/controller/reconcile"
	"berth/internal/usage"
)

const (
	podSpec  = "spec: {nodeName: here, containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 100Mi}}}]}"
	halfCPU  = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}"
	memory   = "{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 20Mi}}}"
	external = "{type: External, external: {metric: {name: queue}, target: {type: Value, value: 5}}}"
	atOnce   = "behavior: {scaleDown: {stabilizationWindowSeconds: 0}}"
)

// world has a Deployment and an autoscaler, both named web.
type world struct {
	*controllertest.World
	controller *controller
	reports    usage.Reports
}

func web() cache.Key { return cache.Key{Namespace: metav1.NamespaceDefault, Name: "web"} }

func newWorld(t *testing.T, replicas int, spec string) *world {
	w := &world{World: controllertest.New(t)}
	w.controller = newController(w.State, api.NewCatalog())
	w.Write(reconcile.Create, controllertest.With(w.World, &appsv1.Deployment{},
		fmt.Sprintf("metadata: {name: web}, spec: {replicas: %d, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, %s}}", replicas, podSpec)))
	w.addAutoscaler("web", spec)
	return w
}

func (w *world) addAutoscaler(name, spec string) {
	autoscaler := controllertest.With(w.World, &v2.HorizontalPodAutoscaler{},
		"metadata: {name: "+name+"}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 20}")
	w.Write(reconcile.Create, controllertest.With(w.World, autoscaler, "spec: {"+spec+"}"))
}

// setPods takes a word for each: its millicores, followed by "new" if it has just become ready, or "pending", or "unmeasured". Each has 40 MiB.
func (w *world) setPods(words ...string) {
	w.Pods.Replace(nil, 0)
	report := usage.Report{Time: w.Now, Pods: map[types.UID]usage.Pod{}}
	for i, word := range words {
		pod := controllertest.With(w.World, &v1.Pod{}, fmt.Sprintf("metadata: {namespace: default, name: web-%[1]d, uid: pod-%[1]d, labels: {app: web}}, %s", i, podSpec))
		started := metav1.NewTime(w.Now.Add(-time.Hour))
		number, isNew := strings.CutSuffix(word, "new")
		if isNew {
			started = metav1.NewTime(w.Now.Add(-5 * time.Second))
		}
		pod.Status = v1.PodStatus{Phase: v1.PodRunning, StartTime: &started, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: started}}}
		if word == "pending" {
			pod.Status = v1.PodStatus{Phase: v1.PodPending}
		}
		if millicores, err := strconv.Atoi(number); err == nil {
			report.Pods[pod.UID] = usage.Pod{Window: 15 * time.Second, Containers: map[string]usage.Usage{"app": {NanoCores: int64(millicores) * 1e6, MemoryBytes: 40 << 20}}}
		}
		w.Pods.Put(pod)
	}
	w.reports = usage.Reports{Answered: map[string]usage.Report{"here": report}}
}

func (w *world) autoscaler() *v2.HorizontalPodAutoscaler {
	return w.HorizontalPodAutoscalers.Get(web())
}

func (w *world) replicas() int { return int(*w.Deployments.Get(web()).Spec.Replicas) }

func (w *world) plan(failure *reconcile.Failure) []reconcile.Write {
	w.controller.setReports(w.autoscaler(), w.reports)
	return slices.Concat(w.controller.Plan(web(), w.Now, failure).Stages...)
}

// check is one period. It returns the replicas.
func (w *world) check() int {
	for _, write := range w.plan(nil) {
		w.Write(write.Verb, write.Object)
	}
	w.Now = w.Now.Add(DefaultPeriod)
	return w.replicas()
}

// underLoad is a period in which all replicas run, and share what would keep a number of them on target.
func (w *world) underLoad(needed int) int {
	w.setPods(slices.Repeat([]string{strconv.Itoa(needed * 50 / w.replicas())}, w.replicas())...)
	return w.check()
}

func (w *world) conditions() (text string) {
	for _, c := range w.autoscaler().Status.Conditions {
		text += fmt.Sprintf("%s=%s %s: %s\n", c.Type, c.Status, c.Reason, c.Message)
	}
	return text
}

func TestOneMeasurementGivesTheReplicas(t *testing.T) {
	for _, test := range []struct {
		name, metrics, spec string
		replicas            int
		pods                string
		want                int
		condition           string
	}{
		{"double the load", halfCPU, "", 2, "100 100", 4, "SucceededRescale"},
		{"half the load", halfCPU, "", 4, "25 25 25 25", 2, "DesiredWithinRange"},
		{"at the tolerance", halfCPU, "", 2, "55 55", 2, "ReadyForNewScale"},
		{"past the tolerance", halfCPU, "", 2, "56 56", 3, ""},
		{"a tolerance of its own", halfCPU, "behavior: {scaleUp: {tolerance: 10m}}", 2, "51 51", 3, ""},
		{"the upper bound", halfCPU, "maxReplicas: 3", 2, "500 500", 3, "TooManyReplicas"},
		{"the lower bound", halfCPU, "minReplicas: 2", 3, "0 0 0", 2, "TooFewReplicas"},
		{"the default policy", halfCPU, "", 1, "900", 5, "ScaleUpLimit"},
		{"below the bounds without metrics", external, "minReplicas: 2", 1, "50", 2, "FailedGetExternalMetric"},
		{"switched off", halfCPU, "", 0, "", 0, "ScalingActive=False ScalingDisabled"},
		{"a start is no load", halfCPU, "", 2, "50 900new", 2, ""},
		{"starting pods take their share", halfCPU, "", 3, "150 pending 0new", 3, ""},
		{"they do not hide more load", halfCPU, "", 3, "300 pending 0new", 6, ""},
		{"an unmeasured pod may be busy", halfCPU, "", 4, "0 0 0 unmeasured", 2, ""},
		{"or idle", halfCPU, "", 2, "90 unmeasured", 2, ""},
		{"a surge is no reason to grow", halfCPU, "", 2, "40 40 40 40", 2, ""},
		{"nothing is measured yet", halfCPU, "", 2, "0new pending", 2, "ScalingActive=False AwaitingMetrics"},
		{"memory counts from the start", memory, "", 1, "0new", 2, ""},
		{"the highest metric wins", halfCPU + "," + memory, "", 2, "0 0", 4, "follow the pods' memory"},
		{"an unknown metric lets it grow", halfCPU + "," + external, "", 1, "100", 2, "cannot fall: Berth has no metrics of the type External"},
		{"but not shrink", halfCPU + "," + external, "", 2, "0 0", 2, "ScalingActive=False FailedGetExternalMetric"},
		{"one container", "{type: ContainerResource, containerResource: {name: cpu, container: app, target: {type: AverageValue, averageValue: 10m}}}", "", 1, "30", 3, ""},
		{"a misspelt container", "{type: ContainerResource, containerResource: {name: cpu, container: ap, target: {type: AverageValue, averageValue: 10m}}}", "", 1, "30", 1, "has no container ap"},
		{"another resource", "{type: Resource, resource: {name: storage, target: {type: AverageValue, averageValue: 1}}}", "", 1, "30", 1, "does not measure storage"},
		{"no target", halfCPU, "scaleTargetRef: {name: other}", 1, "100", 1, "AbleToScale=False FailedGetScale: there is no Deployment other"},
		{"a kind without replicas", halfCPU, "scaleTargetRef: {kind: DaemonSet}", 1, "100", 1, "cannot be scaled"},
	} {
		spec := "metrics: [" + test.metrics + "], " + test.spec
		if !strings.HasPrefix(test.spec, "behavior") {
			spec = atOnce + ", " + spec
		}
		w := newWorld(t, test.replicas, spec)
		w.setPods(strings.Fields(test.pods)...)
		if got := w.check(); got != test.want || !strings.Contains(w.conditions(), test.condition) {
			t.Errorf("%s: got %d replicas, want %d and %q in:\n%s", test.name, got, test.want, test.condition, w.conditions())
		}
	}
}

func TestTheBehaviorPacesAChange(t *testing.T) {
	for _, test := range []struct {
		name, behavior string
		replicas       int
		needed, want   []int
	}{
		{"the default doubles or adds four", "{}", 1, []int{20, 20, 20}, []int{5, 10, 20}},
		{"the default holds for five minutes", "{}", 4, slices.Repeat([]int{2}, 21), append(slices.Repeat([]int{4}, 20), 2)},
		{"the highest of the window", "{scaleDown: {stabilizationWindowSeconds: 40}}", 8, []int{8, 4, 2, 2, 2}, []int{8, 8, 8, 4, 2}},
		{"a spike passes", "{scaleUp: {stabilizationWindowSeconds: 20}}", 2, []int{2, 6, 2, 6, 6}, []int{2, 2, 2, 2, 6}},
		{"a pod in half a minute", "{scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 30}]}}", 1, []int{9, 9, 9, 9, 9}, []int{2, 2, 3, 3, 4}},
		{"a tenth, rounded up", "{scaleDown: {stabilizationWindowSeconds: 0, policies: [{type: Percent, value: 10, periodSeconds: 15}]}}", 12, []int{1, 1, 1}, []int{10, 9, 8}},
		{"the lesser policy", "{scaleUp: {selectPolicy: Min}}", 1, []int{20, 20, 20, 20}, []int{2, 4, 8, 12}},
		{"never down", "{scaleDown: {stabilizationWindowSeconds: 0, selectPolicy: Disabled}}", 4, []int{1, 8, 1}, []int{4, 8, 8}},
	} {
		w := newWorld(t, test.replicas, "metrics: ["+halfCPU+"], behavior: "+test.behavior)
		var got []int
		for _, needed := range test.needed {
			got = append(got, w.underLoad(needed))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}

func TestNoLoadBreaksABoundOrAPolicy(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		up, down, periods := 1+random.IntN(4), 1+random.IntN(4), 1+random.IntN(4)
		const rules = "{stabilizationWindowSeconds: 0, policies: [{type: Pods, value: %d, periodSeconds: %d}]}"
		w := newWorld(t, 3, fmt.Sprintf("minReplicas: 2, maxReplicas: 8, metrics: [%s], behavior: {scaleUp: "+rules+", scaleDown: "+rules+"}", halfCPU, up, 15*periods, down, 15*periods))
		seen := slices.Repeat([]int{3}, periods)
		for range 30 {
			needed, last, before := random.IntN(12), w.replicas(), seen[len(seen)-periods]
			now := w.underLoad(needed)
			seen = append(seen, now)
			if now < 2 || now > 8 || now > max(last, before+up) || now < min(last, before-down) || now > max(last, needed) || now < min(last, needed-1) {
				t.Fatalf("seed %d: with +%d and -%d in %d periods, and %d needed, the replicas went %v", seed, up, down, periods, needed, seen)
			}
		}
	}
}

func TestARefusedChangeIsReportedAndUsesUpNoPolicy(t *testing.T) {
	w := newWorld(t, 1, "metrics: ["+halfCPU+"], behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 600}]}}")
	w.setPods("200")
	w.plan(nil)
	retry := w.plan(&reconcile.Failure{Verb: reconcile.Update, Err: errors.New("no quota")})
	w.Write(retry[0].Verb, retry[0].Object)
	if !strings.Contains(w.conditions(), "AbleToScale=False FailedUpdateScale") || w.autoscaler().Status.LastScaleTime != nil {
		t.Errorf("the status is %v", w.autoscaler().Status)
	}
	if got := w.check(); got != 2 {
		t.Errorf("got %d replicas, want 2", got)
	}
}

func TestWhatKeepsAnAutoscalerFromWorkingIsSaidOnce(t *testing.T) {
	for reason, spoil := range map[string]func(*world){
		"AmbiguousSelector": func(w *world) { w.addAutoscaler("second", "") },
		ReasonNodeSilent:    func(w *world) { w.reports = usage.Reports{Failed: map[string]error{"here": errors.New("no route")}} },
		"FailedGetResourceMetric": func(w *world) {
			pod := w.Pods.All()[0].DeepCopy()
			pod.Spec.InitContainers = []v1.Container{{Name: "sidecar", RestartPolicy: new(v1.ContainerRestartPolicyAlways)}}
			w.Pods.Put(pod)
		},
	} {
		w := newWorld(t, 2, atOnce)
		w.setPods("0", "0")
		spoil(w)
		w.controller.setReports(w.autoscaler(), w.reports)
		w.Settle(w.controller, "web")
		if len(w.Events) != 1 || !strings.HasPrefix(w.Events[0], reason) || !strings.Contains(w.conditions(), "False "+reason) || w.replicas() != 2 {
			t.Errorf("%s: got %d replicas, the Events %q and\n%s", reason, w.replicas(), w.Events, w.conditions())
		}
	}
}
