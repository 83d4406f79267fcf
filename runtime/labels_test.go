package runtime

import (
	"maps"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"berth/internal/api/podspec"
)

const containerdLabelLimit = 4096

func execHook(command string) *v1.LifecycleHandler {
	return &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{command}}}
}

func sampleLabels() ContainerLabels {
	return ContainerLabels{
		Pod: PodLabels{
			Owner: Owner{Node: "node", Root: "/var/lib/berth"}, Source: "file",
			Namespace: "shop", Name: "web-node", UID: "0a-1b", Started: time.Unix(1700000000, 5).UTC(),
		},
		Name: "app", Attempt: 3, Image: "nginx:1", ImageID: "sha256:ab", SandboxID: "box", BackOffStep: 2, Crashes: 1,
		Stop: StopRules{GracePeriod: 15 * time.Second, Signal: syscall.SIGQUIT, PreStop: execHook("drain")},
	}
}

func encode(t rapid.TB, labels ContainerLabels) map[string]string {
	encoded, err := labels.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func checkRoundTrip(t rapid.TB, want ContainerLabels) {
	// Docker lays a container's labels over its image's, which may come from a committed container.
	inherited := sampleLabels()
	inherited.Stop.PreStop = execHook(strings.Repeat("old", 9000))
	labels := encode(t, inherited)
	maps.Copy(labels, encode(t, want))
	for key, value := range labels {
		if len(key)+len(value) > containerdLabelLimit || !utf8.ValidString(value) {
			t.Fatalf("label %s has %d bytes; valid UTF-8: %t", key, len(value), utf8.ValidString(value))
		}
	}
	if got, ours := DecodeContainerLabels(labels); !ours || !reflect.DeepEqual(got, want) {
		t.Fatalf("decoded %+v, %t\nwant %+v", got, ours, want)
	}
}

func TestLabelsRoundTripWithinTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		long := func(name string) string {
			return strings.Repeat(rapid.StringN(0, 8, -1).Draw(t, name), rapid.IntRange(0, 2000).Draw(t, "repeats"))
		}
		labels := sampleLabels()
		labels.Pod.HostNetwork = rapid.Bool().Draw(t, "hostNetwork")
		labels.Attempt = rapid.Int32Min(0).Draw(t, "attempt")
		labels.PodIPs = rapid.SampledFrom([][]string{nil, {"10.0.0.2"}, {"10.0.0.2", "fd00::2"}}).Draw(t, "ips")
		labels.Stop = StopRules{
			GracePeriod: podspec.Seconds(rapid.Int64Min(0).Draw(t, "grace")),
			Signal:      syscall.Signal(rapid.IntRange(1, 64).Draw(t, "signal")),
			PreStop:     rapid.SampledFrom([]*v1.LifecycleHandler{execHook(long("command")), nil}).Draw(t, "hook"),
		}
		if at := labels.Pod.Started; rapid.Bool().Draw(t, "restarted") {
			labels.Previous = &Run{ID: "old", StartedAt: at, Exit: FailedStart(long("message")+"\xff", at)}
		}
		checkRoundTrip(t, labels)
	})
}

func TestAHookMayEndOrHaveACharacterAtAnyPlaceNearACut(t *testing.T) {
	for length := maxLabelValue - 40; length <= maxLabelValue; length++ {
		labels := sampleLabels()
		labels.Stop.PreStop = execHook(strings.Repeat("x", length) + "😀")
		checkRoundTrip(t, labels)
	}
}

func TestLabelsHaveTheKubeletsNames(t *testing.T) {
	labels := encode(t, sampleLabels())
	for key, want := range map[string]string{
		"pod.name": "web-node", "pod.namespace": "shop", "pod.uid": "0a-1b", "pod.terminationGracePeriod": "15",
		"container.name": "app", "container.restartCount": "3", "container.preStopHandler": `{"exec":{"command":["drain"]}}`,
	} {
		if got := labels["io.kubernetes."+key]; got != want {
			t.Errorf("io.kubernetes.%s = %q, want %q", key, got, want)
		}
	}
}

func TestDamagedValuesGiveDefaults(t *testing.T) {
	want := sampleLabels()
	want.Attempt, want.BackOffStep, want.Crashes, want.Stop = 0, 0, 0, StopRules{GracePeriod: 30 * time.Second, Signal: syscall.SIGTERM}
	for _, damage := range []string{"", "junk", "-1", "99999999999", `{"exec":`} {
		labels := encode(t, sampleLabels())
		for _, key := range []string{labelRestartCount, labelBackOffStep, labelCrashes, labelGracePeriod, labelStopSignal, labelPreStop, labelPreviousRun} {
			labels[key] = damage
		}
		if got, ours := DecodeContainerLabels(labels); !ours || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: decoded %+v, %t", damage, got, ours)
		}
	}
}

func TestForeignAndUnsafeLabelsAreNotOurs(t *testing.T) {
	for _, change := range [][2]string{{LabelFormat, ""}, {LabelPodUID, ""}, {LabelPodUID, "../x"}, {labelContainerName, ""}, {labelContainerName, "a/b"}} {
		labels := encode(t, sampleLabels())
		labels[change[0]] = change[1]
		if _, ours := DecodeContainerLabels(labels); ours {
			t.Errorf("%s=%q is taken as ours", change[0], change[1])
		}
	}
}

func TestEitherHalfOfTheOwnerSuffices(t *testing.T) {
	pod := sampleLabels().Pod
	for owner, want := range map[Owner]bool{{"node", "/new"}: true, {"new", "/var/lib/berth"}: true, {"new", "/new"}: false} {
		if got := owner.Owns(pod); got != want {
			t.Errorf("%+v: Owns = %t", owner, got)
		}
	}
}
