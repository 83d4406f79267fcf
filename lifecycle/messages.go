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
func (w *worker) readMessages(ctx context.Context, observed runtime.Pod) {
	maps.DeleteFunc(w.report.messages, func(id string, _ string) bool {
		return !slices.ContainsFunc(observed.Containers, func(c runtime.Container) bool {
			return c.ID == id || c.Labels.Previous != nil && c.Labels.Previous.ID == id
		})
	})
	for _, c := range observed.Containers {
		// Until it is released, the last of a container's output may still be on its way.
		before := w.state.observed.Latest(c.Labels.Name)
		if _, read := w.report.messages[c.ID]; c.State == runtime.Exited && (!read || before != nil && before.ID == c.ID && before.Unreleased) {
			w.report.messages[c.ID] = strings.ToValidUTF8(w.terminationMessage(ctx, c), "?")
		}
	}
}

// terminationMessage is "" where there is none or it cannot be read: the exit is still worth reporting.
func (w *worker) terminationMessage(ctx context.Context, c runtime.Container) string {
	if message := readEnd(w.folder.MessagePath(c.Labels.Name, c.Labels.Attempt), maxMessageBytes); message != "" || c.Exit.Code == 0 || w.report.pod == nil {
		return message
	}
	spec := podspec.Container(&w.report.pod.Spec, c.Labels.Name)
	if spec == nil || spec.TerminationMessagePolicy != v1.TerminationMessageFallbackToLogsOnError {
		return ""
	}
	var end lastBytes
	_ = w.Runtime.Logs(ctx, c.ID, runtime.LogRequest{Tail: new(maxMessageLogLines)}, &end)
	return string(end)
}

func readEnd(path string, limit int64) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	size, _ := file.Seek(0, io.SeekEnd)
	content, _ := io.ReadAll(io.NewSectionReader(file, max(size-limit, 0), limit))
	return string(content)
}

// lastBytes keeps the end of what is written to it, however long the lines are.
type lastBytes []byte

func (l *lastBytes) Write(data []byte) (int, error) {
	all := append(*l, data...)
	*l = bytes.Clone(all[max(len(all)-maxMessageLogBytes, 0):])
	return len(data), nil
}
