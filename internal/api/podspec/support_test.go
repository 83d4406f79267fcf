package podspec

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
)

var update = flag.Bool("update", false, "rewrite the table in docs/pod-fields.md")

// walkTypes visits each type that a manifest can reach through honoured fields.
func walkTypes(table supportTable, visit func(owner reflect.Type)) {
	seen := map[reflect.Type]bool{}
	var walk func(reflect.Type)
	walk = func(owner reflect.Type) {
		for owner.Kind() == reflect.Pointer || owner.Kind() == reflect.Slice {
			owner = owner.Elem()
		}
		if !isCoreStruct(owner) || seen[owner] {
			return
		}
		seen[owner] = true
		visit(owner)
		for member := range owner.Fields() {
			if member.Anonymous || table.lookup(owner, member).level == honoured {
				walk(member.Type)
			}
		}
	}
	walk(reflect.TypeFor[v1.PodSpec]())
}

func TestEveryFieldHasExactlyOneSupportLevel(t *testing.T) {
	table := support()
	walkTypes(support(), func(owner reflect.Type) {
		var real, listed []string
		for member := range owner.Fields() {
			if !member.Anonymous {
				real = append(real, jsonName(member))
			}
		}
		for _, rule := range table[owner.Name()] {
			listed = append(listed, strings.Fields(rule.fields)...)
		}
		slices.Sort(real)
		slices.Sort(listed)
		delete(table, owner.Name())
		if !slices.Equal(real, listed) {
			t.Errorf("%s has the fields\n%v, and the table lists\n%v", owner.Name(), real, listed)
		}
	})
	for name := range table {
		t.Errorf("the table lists %s, which no honoured field leads to", name)
	}
}

func tableRows(table supportTable) (rows string) {
	walkTypes(assignedSupport(), func(owner reflect.Type) {
		for _, rule := range table[owner.Name()] {
			level := string(rule.level)
			if len(rule.except) > 0 {
				level += ", unless `" + strings.Join(rule.except, "` or `") + "`"
			}
			rows += fmt.Sprintf("| %s | `%s` | %s | %s |\n", owner.Name(), strings.Join(strings.Fields(rule.fields), "`, `"), level, rule.reason)
		}
	})
	return rows
}

func TestAnAssignedPodMayHaveWhatAControlPlaneAdds(t *testing.T) {
	token := v1.VolumeProjection{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}}
	pod := &v1.Pod{Spec: v1.PodSpec{
		ServiceAccountName: "default", Tolerations: []v1.Toleration{{Operator: v1.TolerationOpExists}}, PreemptionPolicy: new(v1.PreemptLowerPriority),
		Volumes: []v1.Volume{{VolumeSource: v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{Sources: []v1.VolumeProjection{token}}}}},
	}}
	SetDefaults(pod)
	if findings := ReviewAssigned(pod); len(findings.Refusals)+len(findings.Warnings) > 0 {
		t.Errorf("assigned: %+v", findings)
	}
	relative := pod.DeepCopy()
	relative.Spec.Volumes[0].VolumeSource = v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "data"}}
	if findings := ReviewAssigned(relative); len(findings.Refusals) != 1 || !strings.HasPrefix(findings.Refusals[0], "spec.volumes[0].hostPath.path") {
		t.Errorf("a relative hostPath: %+v", findings)
	}
	if findings := Review(pod); len(findings.Refusals) != 1 || len(findings.Warnings) != 4 {
		t.Errorf("static: %+v", findings)
	}
}

func TestTheFieldTableInTheDocsIsCurrent(t *testing.T) {
	const path, header = "../../../docs/pod-fields.md", "| Type | Fields | Support | Why |\n|---|---|---|---|\n"
	rows := tableRows(support()) + "\n## Pods from an API server\n\nThese rows replace those above.\n\n" + header + tableRows(assignedDifferences()) +
		"\n## Workloads in a manifest\n\nFor a [template](applications.md), these rows replace those of the first table.\n\n" + header + tableRows(localDifferences())
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	intro, current, _ := strings.Cut(string(page), header)
	if *update {
		if err := os.WriteFile(path, []byte(intro+header+rows), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if current != rows {
		t.Error("docs/pod-fields.md is out of date; run make docs")
	}
}

func TestReview(t *testing.T) {
	pod := &v1.Pod{Spec: v1.PodSpec{
		RestartPolicy: v1.RestartPolicyNever, HostUsers: new(true), SchedulerName: "mine", Tolerations: []v1.Toleration{},
		InitContainers: []v1.Container{{RestartPolicy: new(v1.ContainerRestartPolicyAlways)}},
		Containers:     []v1.Container{{RestartPolicy: new(v1.ContainerRestartPolicyAlways)}},
		Volumes:        []v1.Volume{{}, {VolumeSource: v1.VolumeSource{ISCSI: &v1.ISCSIVolumeSource{}}}},
	}}
	SetDefaults(pod)
	findings := Review(pod)
	paths := func(findings []string) (paths []string) {
		for _, finding := range findings {
			paths = append(paths, strings.Fields(finding)[0])
		}
		return paths
	}
	if got, want := fmt.Sprint(paths(findings.Refusals), paths(findings.Warnings)), "[spec.volumes[1].iscsi] [spec.schedulerName]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
