package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/core/containers"

	"berth/internal/helper/logs"
	"berth/runtime"
	"berth/runtime/internal/logview"
)

// logOf gives a Log without a path for a damaged label, which the helper's client passes over.
func logOf(record containers.Container) (log logs.Log) {
	_ = json.Unmarshal([]byte(record.Labels[labelLog]), &log)
	log.Container = record.ID
	return log
}

// prepareOutput returns the files that the shim is to write itself, so that output is kept and never blocks while Berth is down.
// The names are needed until the shim has created the task.
func (r *Runtime) prepareOutput(log logs.Log) (stdout, stderr string, done func(), err error) {
	folder, err := log.Open()
	if err != nil {
		return "", "", nil, err
	}
	defer folder.Close()
	if err := folder.CreateSpools(); err != nil {
		return "", "", nil, err
	}
	stdout, stderr = log.Spool(logs.Stdout), log.Spool(logs.Stderr)
	// The shim parses the first name as a URL, which a "%" in the root folder's path can break.
	if _, err := url.Parse(stdout); err == nil {
		return stdout, stderr, func() {}, nil
	}
	link := r.sandboxDir(podOf(log.Container)).path("stdout-" + log.Container)
	if err := os.Symlink(stdout, link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", "", nil, fmt.Errorf("linking to the spool: %w", err)
	}
	// A link that is left goes with the sandbox.
	return link, stderr, func() { _ = os.Remove(link) }, nil
}

// adoptLog does what an earlier run of the agent has not: one from before the helper, or one that was killed within Release.
func (r *Runtime) adoptLog(ctx context.Context, record containers.Container, container runtime.Container) {
	switch {
	case !r.watched.Load():
	case container.State == runtime.Running:
		r.options.Helper.Keep(logOf(record))
	case container.State == runtime.Exited && !container.Unreleased:
		r.options.Helper.Finish(ctx, logOf(record))
	}
}

// keptLogs must be asked before the records that abandonLogs compares them with.
func (r *Runtime) keptLogs(prefix string) []logs.Log {
	if !r.watched.Load() {
		return nil
	}
	return r.options.Helper.Kept(prefix)
}

// abandonLogs frees the logs of containers that something other than Berth has removed.
func (r *Runtime) abandonLogs(ctx context.Context, kept []logs.Log, present []containers.Container) {
	for _, log := range kept {
		if !slices.ContainsFunc(present, func(record containers.Container) bool { return record.ID == log.Container }) {
			r.options.Helper.Abandon(ctx, log)
		}
	}
}

// Logs implements runtime.Runtime.
func (r *Runtime) Logs(ctx context.Context, id string, request runtime.LogRequest, to io.Writer) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if err != nil {
		return classify(err)
	}
	view := logview.New(criFormat{}, request, to)
	return r.readLog(ctx, logOf(record), request.Follow, view.NoteGap, view.Show)
}

// followNew passes on the output that comes after it has called begun, as it comes, even from the middle of a line.
func (r *Runtime) followNew(ctx context.Context, log logs.Log, stdout, stderr io.Writer, begun func()) error {
	var reader logview.Reader
	return r.readLog(ctx, log, true, func() {}, func(spans []logview.Span, _ bool) error {
		if begun != nil {
			for i := range spans {
				spans[i].From = spans[i].To
			}
			begun()
			begun = nil
			return nil
		}
		return reader.Each(spans, func(line []byte) error {
			record, ok := logs.ParseRecord(line)
			to := stdout
			if record.Stream == logs.Stderr {
				to = stderr
			}
			if !ok || to == nil {
				return nil
			}
			if _, err := to.Write(record.Text); err != nil {
				return fmt.Errorf("passing on the output: %w", err)
			}
			return nil
		})
	})
}

// readLog gives show all that the log holds, and then what it gains. Show moves the spans past what it has used.
// A follower that falls behind by all the files is told of the gap, and goes on with the oldest that is left.
func (r *Runtime) readLog(ctx context.Context, log logs.Log, follow bool, noteGap func(), show func(spans []logview.Span, finished bool) error) error {
	if log.Path == "" {
		return nil
	}
	folder, err := log.Open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer folder.Close()
	// This place stays valid across rotations.
	sequence, offset := 0, int64(0)
	return r.options.Helper.Follow(ctx, log, func(finished bool) (more bool, err error) {
		files, err := folder.Files(sequence)
		if err != nil {
			return false, err
		}
		defer logs.CloseFiles(files)
		if len(files) > 0 && files[0].Sequence != sequence {
			noteGap()
		}
		spans := make([]logview.Span, len(files))
		for i, file := range files {
			if file.Sequence != sequence {
				sequence, offset = file.Sequence, 0
			}
			spans[i], err = logview.NewSpan(file.File, offset)
			if err != nil {
				return false, err
			}
		}
		err = show(spans, finished)
		if len(spans) > 0 {
			offset = spans[len(spans)-1].From
		}
		return follow, err
	})
}

// criFormat implements logview.Format.
type criFormat struct{}

func (criFormat) Peek(line []byte) (stream logview.Stream, complete, ok bool) {
	record, ok := logs.ParseRecord(line)
	return logview.Stream(record.Stream), record.Complete(), ok
}

func (criFormat) Decode(line []byte) (text []byte, stamp time.Time, ok bool) {
	record, ok := logs.ParseRecord(line)
	if !ok || stamp.UnmarshalText(record.Time) != nil {
		return nil, stamp, false
	}
	return record.Text, stamp, true
}
