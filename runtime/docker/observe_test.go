package docker

import (
	"testing"

	"github.com/docker/docker/api/types/container"

	"berth/runtime"
)

func TestAStartThatWasCutOffIsNoFailure(t *testing.T) {
	for failure, want := range map[string]runtime.State{
		"":                           runtime.Created,
		"context canceled":           runtime.Created,
		"Canceled: context canceled": runtime.Created,
		`exec: "context canceled": executable file not found in $PATH: unknown`: runtime.Exited,
	} {
		details := container.InspectResponse{ContainerJSONBase: &container.ContainerJSONBase{State: &container.State{Status: container.StateCreated, Error: failure}}}
		if got := describeContainer(details, runtime.ContainerLabels{}).State; got != want {
			t.Errorf("%q: got %s, want %s", failure, got, want)
		}
	}
}
