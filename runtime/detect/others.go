package detect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"berth/runtime"
)

// ErrOtherRuntime means that the chosen runtime would start the node's pods a second time.
var ErrOtherRuntime = errors.New("the node's pods are on another runtime")

// CheckOthers fails if the node is about to move to a runtime while another has, or may have, its containers.
func (f Finder) CheckOthers(ctx context.Context, chosen Connection) error {
	last, stored := f.Stored()
	if last == chosen.Endpoint {
		return nil
	}
	// The same daemon may be behind another path, so it is the containers that tell.
	here, err := chosen.containers(ctx)
	if err != nil {
		return err
	}
	others := usualEndpoints()
	if stored {
		others = append(others, last)
	}
	for _, other := range others {
		if other == chosen.Endpoint || other != last && len(here) > 0 {
			continue
		}
		there, err := f.containersAt(ctx, other)
		// Containers outlive their daemon.
		if err != nil && other == last && len(here) == 0 && f.hasPodFolders() {
			return fmt.Errorf("%w: the node's pods may still run on %s, which does not answer; start it, or if it is gone for good, remove %s",
				runtime.ErrUnavailable, last, ChoiceFile(f.Owner.Root).Path)
		}
		for id, pod := range there {
			if _, same := here[id]; !same {
				return fmt.Errorf("%w: %s holds %s, which %s would start a second time; set --runtime and --container-runtime-endpoint back, or first stop the pods with berth-agent reset",
					ErrOtherRuntime, other, pod, chosen.Endpoint)
			}
		}
	}
	return nil
}

// WherePodsAre is for the commands that stop pods, whose flags may name another runtime than the one that has them.
// Without a sign of pods it returns Wanted.
func (f Finder) WherePodsAre(ctx context.Context) Endpoint {
	if last, stored := f.Stored(); stored {
		if f.hasPodFolders() {
			return last
		}
		return f.Wanted
	}
	for _, endpoint := range f.Everywhere() {
		if f.HoldsPods(ctx, endpoint) {
			return endpoint
		}
	}
	return f.Wanted
}

// Everywhere lists the candidates, and then the usual places. One may come twice.
func (f Finder) Everywhere() []Endpoint { return slices.Concat(f.Candidates(), usualEndpoints()) }

// HoldsPods reports whether a runtime answers there, and has a container of this node.
func (f Finder) HoldsPods(ctx context.Context, endpoint Endpoint) bool {
	containers, _ := f.containersAt(ctx, endpoint)
	return len(containers) > 0
}

func (f Finder) containersAt(ctx context.Context, endpoint Endpoint) (map[string]string, error) {
	found, err := f.connect(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	defer found.close()
	return found.containers(ctx)
}

// containers returns the name of each container's pod, by the container's ID.
func (c Connection) containers(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	pods := map[string]string{}
	for _, pod := range c.Pods {
		observed, err := c.Runtime.Inspect(ctx, pod.UID)
		if err != nil {
			return nil, fmt.Errorf("inspecting the pods on %s: %w", c.Endpoint, err)
		}
		for _, container := range observed.Containers {
			pods[container.ID] = pod.Namespace + "/" + pod.Name
		}
	}
	return pods, nil
}
