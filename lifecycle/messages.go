package lifecycle

import (
	"bytes"
	"context"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/runtime"
)

// Kubernetes' limits on a termination message.
const (
	maxMessageBytes    = 4096
	maxMessageLogLines = 80
	maxMessageLogBytes = 2048
)

// readMessages notes what exited containers have left as their termination message.
// The messages stay in memory and off the labels, as a container may write anything there.
func (o *observer) readMessages(ctx context.Context, observed runtime.Pod, pod *v1.Pod) {
	maps.DeleteFunc(o.messages, func(id string, _ string) bool {
		return !slices.ContainsFunc(observed.Containers, func(c runtime.Container) bool {
			return c.ID == id || (c.Labels.Previous != nil && c.Labels.Previous.ID == id)
		})
	})
	for _, c := range observed.Containers {
		_, read := o.messages[c.ID]
		// If its release has failed, the last of a container's output may still have been on its way.
		before := o.Observed.Latest(c.Labels.Name)
		readTooEarly := before != nil && before.ID == c.ID && before.Unreleased
		if c.State == runtime.Exited && (!read || readTooEarly) {
			o.messages[c.ID] = strings.ToValidUTF8(o.terminationMessage(ctx, c, pod), "?")
		}
	}
}

// terminationMessage is "" where there is none or it cannot be read: the exit is still worth reporting.
func (o *observer) terminationMessage(ctx context.Context, c runtime.Container, pod *v1.Pod) string {
	written := readEnd(o.node.Layout.Of(o.uid).MessagePath(c.Labels.Name, c.Labels.Attempt), maxMessageBytes)
	if len(written) > 0 || c.Exit.Code == 0 || pod == nil {
		return string(written)
	}
	spec := podspec.Container(&pod.Spec, c.Labels.Name)
	if spec == nil || spec.TerminationMessagePolicy != v1.TerminationMessageFallbackToLogsOnError {
		return ""
	}
	// The log lacks its last line until then, and clients read the message along with the exit.
	if c.Unreleased {
		_ = o.node.Runtime.Release(ctx, c.ID)
	}
	var end lastBytes
	_ = o.node.Runtime.Logs(ctx, c.ID, runtime.LogRequest{Tail: new(maxMessageLogLines)}, &end)
	return string(end)
}

func readEnd(path string, limit int64) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	size, _ := file.Seek(0, io.SeekEnd)
	content, _ := io.ReadAll(io.NewSectionReader(file, max(size-limit, 0), limit))
	return content
}

// lastBytes keeps the end of what is written to it, however long the lines are.
type lastBytes []byte

func (l *lastBytes) Write(data []byte) (int, error) {
	all := append(*l, data...)
	*l = bytes.Clone(all[max(len(all)-maxMessageLogBytes, 0):])
	return len(data), nil
}
