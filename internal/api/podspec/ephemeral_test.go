package podspec

import "testing"

func TestEphemeralContainersCanOnlyBeAdded(t *testing.T) {
	const app, first = "containers: [{name: app, image: a}], ephemeralContainers: ", "{name: first, image: a}"
	old := defaultedPod(t, app+"["+first+"]")
	for list, want := range map[string]string{
		first + ", {name: second, image: a, targetContainerName: app}":    "",
		first + ", {name: second, image: a, targetContainerName: first}":  "ephemeralContainers[1].targetContainerName",
		first + ", {name: app, image: a}":                                 "ephemeralContainers[1].name",
		first + ", {name: second, image: a, ports: [{containerPort: 1}]}": "ephemeralContainers[1].ports",
		"{name: first, image: b}":                                         "ephemeralContainers",
		"":                                                                "ephemeralContainers",
	} {
		if got := blamed(ValidateEphemeralUpdate(defaultedPod(t, app+"["+list+"]"), old)); got != want {
			t.Errorf("[%s]: blames %q, want %q", list, got, want)
		}
	}
	if got := blamed(ValidateCreate(old)); got != "ephemeralContainers" {
		t.Errorf("a new pod with one: blames %q", got)
	}
	if Restarts(&old.Spec, AsContainer(&old.Spec.EphemeralContainers[0]), 1, true) {
		t.Error("an ephemeral container restarts")
	}
}
