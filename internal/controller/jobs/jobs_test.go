package jobs

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// play runs a script. A number is the exit code of the first active pod, and a duration lets that much time pass.
func (w *world) play(script string) {
	w.settle()
	for step := range strings.FieldsSeq(script) {
		code, notCode := strconv.Atoi(step)
		pause, notPause := time.ParseDuration(step)
		switch {
		case notCode == nil:
			w.exit(w.active()[0], int32(code))
		case notPause == nil:
			w.now = w.now.Add(pause)
		case step == "delete":
			w.delete(w.active()[0])
		case step == "stopped":
			for _, pod := range w.Pods.All() {
				if workload.Stopping(pod) {
					w.exit(pod, 143)
				}
			}
		case step == "suspend", step == "resume":
			w.edit(func(spec *batchv1.JobSpec) { spec.Suspend = new(step == "suspend") })
		case step == "shrink":
			w.edit(func(spec *batchv1.JobSpec) {
				spec.Completions = new(int32(1))
				spec.Parallelism = new(int32(1))
			})
		default:
			pod := w.active()[0].DeepCopy()
			map[string]func(){
				"restart": func() {
					pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, v1.ContainerStatus{RestartCount: 1})
				},
				"disrupted": func() {
					pod.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue}}
				},
				"forced": func() {
					pod.DeletionTimestamp = &metav1.Time{}
					pod.DeletionGracePeriodSeconds = new(int64(0))
				},
				"disowned": func() {
					pod.OwnerReferences = nil
					pod.Finalizers = nil
				},
			}[step]()
			w.commit(pod)
		}
		w.settle()
	}
}

func TestHowAJobGoes(t *testing.T) {
	const (
		three  = "completionMode: Indexed, completions: 3, parallelism: 3, "
		policy = `podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}, {action: Count, onExitCodes: {operator: In, values: [2]}},
			{action: FailJob, onExitCodes: {containerName: main, operator: NotIn, values: [1, 143]}}]}`
	)
	rules := jobRules()
	for _, c := range [][3]string{
		{"", "0", "Complete:CompletionsReached active=0 succeeded=1 failed=0"},
		{"completions: 0", "", "Complete:CompletionsReached active=0 succeeded=0 failed=0"},
		{"completions: 0, suspend: true", "", "Complete:CompletionsReached active=0 succeeded=0 failed=0"},
		{"completions: 3, parallelism: 2", "0 0", "Running active=1 succeeded=2 failed=0"},
		{"parallelism: 0", "", "Running active=0 succeeded=0 failed=0"},
		{"parallelism: 3", "0 1 1m", "Running active=1 succeeded=1 failed=1"},
		{"parallelism: 2", "0 1", "Complete:CompletionsReached active=0 succeeded=1 failed=1"},
		{"", "disowned 0", "Complete:CompletionsReached active=0 succeeded=1 failed=0"},
		{"", "1 9s", "Running active=0 succeeded=0 failed=1"},
		{"", "1 10s 1 19s", "Running active=0 succeeded=0 failed=2"},
		{"", "1 10s 1 20s", "Running active=1 succeeded=0 failed=2"},
		{"completions: 3, parallelism: 2", "1 1s 0", "Running active=2 succeeded=1 failed=1"},
		{"backoffLimit: 0, parallelism: 2", "1", "FailureTarget:BackoffLimitExceeded active=0 succeeded=0 failed=2"},
		{"backoffLimit: 0, parallelism: 2", "1 stopped", "Failed:BackoffLimitExceeded active=0 succeeded=0 failed=2"},
		{"backoffLimit: 2, template: {spec: {restartPolicy: OnFailure}}", "restart", "Running active=1 succeeded=0 failed=0"},
		{"backoffLimit: 2, template: {spec: {restartPolicy: OnFailure}}", "restart restart stopped", "Failed:BackoffLimitExceeded active=0 succeeded=0 failed=1"},
		{"activeDeadlineSeconds: 60", "1m stopped", "Failed:DeadlineExceeded active=0 succeeded=0 failed=1"},
		{"activeDeadlineSeconds: 9000000000000000000", "1h", "Running active=1 succeeded=0 failed=0"},
		{"activeDeadlineSeconds: 60", "50s suspend stopped 1h", "Suspended:JobSuspended active=0 succeeded=0 failed=0"},
		{"activeDeadlineSeconds: 60", "50s suspend stopped 1h resume 50s", "Running active=1 succeeded=0 failed=0"},
		{"", "delete", "Running active=1 succeeded=0 failed=1"},
		{"podReplacementPolicy: Failed", "delete", "Running active=0 succeeded=0 failed=0"},
		{"podReplacementPolicy: Failed", "delete stopped", "Running active=1 succeeded=0 failed=1"},
		{"podReplacementPolicy: Failed", "forced", "Running active=1 succeeded=0 failed=1"},
		{policy, "1 10s 2", "Running active=0 succeeded=0 failed=2"},
		{policy, "3", "Failed:PodFailurePolicy active=0 succeeded=0 failed=1"},
		{policy, "disrupted 3 10s", "Running active=1 succeeded=0 failed=0"},
		{three, "0 0 0", "Complete:CompletionsReached active=0 succeeded=3 failed=0"},
		{three, "1 0 shrink stopped 1m", "Running active=1 succeeded=0 failed=1"},
		{three + "backoffLimitPerIndex: 1", "1 9s", "Running active=2 succeeded=0 failed=0"},
		{three + "backoffLimitPerIndex: 1", "1 10s 1 0 0", "Failed:FailedIndexes active=0 succeeded=2 failed=2"},
		{three + "backoffLimitPerIndex: 0, maxFailedIndexes: 1", "1 1 stopped", "Failed:MaxFailedIndexesExceeded active=0 succeeded=0 failed=3"},
		{three + "successPolicy: {rules: [{succeededCount: 2}]}", "0 0 stopped", "Complete:SuccessPolicy active=0 succeeded=2 failed=0"},
		{three + `successPolicy: {rules: [{succeededIndexes: "1-2", succeededCount: 1}]}`, "0", "Running active=2 succeeded=1 failed=0"},
		{three + `successPolicy: {rules: [{succeededIndexes: "1-2", succeededCount: 1}]}`, "0 0", "SuccessCriteriaMet:SuccessPolicy active=0 succeeded=2 failed=0"},
	} {
		var spec batchv1.JobSpec
		if err := yaml.UnmarshalStrict([]byte("{"+c[0]+"}"), &spec); err != nil {
			t.Fatal(err)
		}
		w := newWorld(t, rules, spec)
		w.play(c[1])
		if w.summary() != c[2] {
			t.Errorf("{%s} after %q: got %s, want %s", c[0], c[1], w.summary(), c[2])
		}
	}
}

func TestAJobWakesForItsBackOffItsDeadlineAndItsTimeToLive(t *testing.T) {
	w := newWorld(t, jobRules(), batchv1.JobSpec{ActiveDeadlineSeconds: new(int64(60)), TTLSecondsAfterFinished: new(int32(5))})
	var waits []time.Duration
	for _, script := range []string{"", "1", "10s 0"} {
		w.play(script)
		waits = append(waits, w.settle().Sub(w.now))
	}
	w.now = w.now.Add(5 * time.Second)
	if stages := w.plan().Stages; fmt.Sprint(waits) != "[1m0s 10s 5s]" || len(stages) != 1 || stages[0][0].Verb != reconcile.Delete {
		t.Errorf("it waits %v, and then plans %v", waits, stages)
	}
}

func TestIndexLists(t *testing.T) {
	for _, c := range []struct {
		list string
		add  []int
		want string
	}{{"", nil, ""}, {"", []int{2, 1, 2}, "1,2"}, {"1,3-5", []int{2, 7}, "1-5,7"}, {"0,1,8-12,14", []int{7}, "0,1,7-9"}} {
		if got := parseIndexes(c.list, 10).with(c.add...).String(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if got := parseIndexes("0-3,6,8-9", 10).shared(parseIndexes("2-8", 10)); got != 4 {
		t.Errorf("%d indexes are shared, want 4", got)
	}
}
