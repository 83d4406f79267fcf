package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
)

// debug runs the command in a container of its own, which lasts as long as the command does.
// The container's main process is a shell that waits for input, so that no output comes before the caller listens.
func (s Server) debug(ctx context.Context, pod *v1.Pod, request Request, streams session) (exitCode int32, err error) {
	if pod.DeletionTimestamp != nil || desired.Terminal(pod.Status.Phase) || pod.Spec.RestartPolicy == "" {
		return 0, fmt.Errorf("pod %s takes no more containers: %s", pod.Name, s.Why(pod))
	}
	target, err := findContainer(pod, request.Target.Container)
	if err != nil {
		return 0, err
	}
	if _, err := s.Running(ctx, pod, target); err != nil {
		_, _ = fmt.Fprintf(streams.stderr, "container %s is not running, so its processes and files do not show\r\n", target)
		target = ""
	}
	container, err := debugContainer(request.Debug.Image, target)
	if err != nil {
		return 0, err
	}
	end, found := s.Debug(pod.UID, container)
	if !found {
		return 0, fmt.Errorf("pod %s is gone", pod.Name)
	}
	defer end()
	id, err := s.awaitDebugContainer(ctx, pod.UID, container.Name, streams)
	if err != nil {
		return 0, err
	}
	return s.exec(ctx, id, request.Debug.ExecRequest, streams)
}

// debugContainer runs as root, like the caller, whatever the pod asks of its own containers.
func debugContainer(image, target string) (v1.EphemeralContainer, error) {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return v1.EphemeralContainer{}, fmt.Errorf("--image: %w", err)
	}
	return v1.EphemeralContainer{TargetContainerName: target, EphemeralContainerCommon: v1.EphemeralContainerCommon{
		Name:  "debugger-" + strings.ToLower(rand.Text()[:8]),
		Image: image,
		// A machine is often debugged for being offline.
		ImagePullPolicy:        v1.PullIfNotPresent,
		Command:                []string{"sh"},
		Stdin:                  true,
		TerminationMessagePath: v1.TerminationMessagePathDefault,
		SecurityContext: &v1.SecurityContext{
			RunAsUser:    new(int64(0)),
			RunAsNonRoot: new(false),
			Capabilities: &v1.Capabilities{Add: []v1.Capability{"SYS_PTRACE"}},
		},
	}}, nil
}

// awaitDebugContainer gives up at the first failure, as a person waits for it.
func (s Server) awaitDebugContainer(ctx context.Context, uid types.UID, name string, streams session) (id string, err error) {
	announce := time.After(time.Second)
	for {
		pod := s.Store.Entry(uid).Pod
		if pod == nil || pod.DeletionTimestamp != nil || desired.Terminal(pod.Status.Phase) {
			return "", errors.New("the pod has ended")
		}
		waiting := &v1.ContainerStateWaiting{}
		for _, c := range pod.Status.EphemeralContainerStatuses {
			switch {
			case c.Name != name:
			case c.State.Running != nil:
				_, id, _ = strings.Cut(c.ContainerID, "://")
				return id, nil
			case c.State.Terminated != nil:
				return "", fmt.Errorf("the image needs a shell named sh, and the container has ended: %s", cmp.Or(c.State.Terminated.Message, c.State.Terminated.Reason))
			case c.State.Waiting.Reason != "ContainerCreating":
				return "", fmt.Errorf("the container cannot start: %s", c.State.Waiting.Message)
			default:
				waiting = c.State.Waiting
			}
		}
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("waiting for the container: %w", ctx.Err())
		case <-announce:
			_, _ = fmt.Fprintf(streams.stderr, "%s\r\n", cmp.Or(waiting.Message, "starting the container"))
		case <-time.After(lookEvery):
		}
	}
}
