package docker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/fsnotify/fsnotify"

	"berth/runtime"
)

// Logs implements runtime.Runtime. The past comes from Docker. What follows comes from its files,
// as Docker 20.10's own follower repeats lines when they are rotated.
func (r *Runtime) Logs(ctx context.Context, id string, request runtime.LogRequest, to io.Writer) error {
	details, err := r.client.ContainerInspect(ctx, id)
	if err != nil {
		return classify(err)
	}
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: request.Timestamps}
	if request.Tail != nil {
		options.Tail = strconv.Itoa(*request.Tail)
	}
	if !request.Since.IsZero() {
		options.Since = request.Since.Format(time.RFC3339Nano)
	}
	if !request.Follow || !details.State.Running {
		return r.pastLogs(ctx, details, options, to)
	}
	f := &follower{path: details.LogPath, request: request, out: bufio.NewWriter(to)}
	f.file, err = os.Open(f.path)
	if err != nil {
		return fmt.Errorf("opening the log: %w", err)
	}
	defer func() { _ = f.file.Close() }()
	f.after = time.Now()
	options.Until = f.after.Format(time.RFC3339Nano)
	if err := r.pastLogs(ctx, details, options, to); err != nil {
		return err
	}
	return r.follow(ctx, id, f)
}

func (r *Runtime) pastLogs(ctx context.Context, details container.InspectResponse, options container.LogsOptions, to io.Writer) error {
	stream, err := r.client.ContainerLogs(ctx, details.ID, options)
	if err != nil {
		return classify(err)
	}
	defer func() { _ = stream.Close() }()
	return classify(copyOutput(to, to, stream, details.Config.Tty))
}

func (r *Runtime) follow(ctx context.Context, id string, f *follower) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching the log: %w", err)
	}
	defer func() { _ = watcher.Close() }()
	if err := watcher.Add(filepath.Dir(f.path)); err != nil {
		return fmt.Errorf("watching the log: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exited, errs := r.client.ContainerWait(ctx, id, container.WaitConditionNotRunning)
	for {
		if err := f.catchUp(); err != nil {
			return err
		}
		select {
		case <-watcher.Events:
		case err := <-watcher.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return err
			}
		case <-exited:
			return f.catchUp()
		case err := <-errs:
			return errors.Join(f.catchUp(), ignoreNotFound(err))
		}
	}
}

// follower reads the json-file driver's files: PATH, and the rotated PATH.1, PATH.2 and so on.
type follower struct {
	path    string
	request runtime.LogRequest
	// after is where the past ends.
	after time.Time
	out   *bufio.Writer

	file    *os.File
	offset  int64
	midLine bool
}

func (f *follower) catchUp() error {
	for {
		// Asked before reading: only a file that had been rotated by then is read to its real end.
		next, err := f.successor()
		if err == nil {
			err = f.print()
		}
		if next == nil {
			return err
		}
		err = errors.Join(err, f.file.Close())
		f.file, f.offset = next, 0
		if err != nil {
			return err
		}
	}
}

func (f *follower) name(age int) string {
	if age == 0 {
		return f.path
	}
	return fmt.Sprintf("%s.%d", f.path, age)
}

// successor opens the next newer file, or returns nil if there is none yet. A rotation renames from the oldest
// to the newest, so a file that is still in its place after the open proves that the next was as well.
func (f *follower) successor() (*os.File, error) {
	own, err := f.file.Stat()
	if err != nil {
		return nil, fmt.Errorf("looking at the log: %w", err)
	}
	isOwn := func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && os.SameFile(info, own)
	}
	if isOwn(f.path) {
		return nil, nil
	}
	rotated, _ := filepath.Glob(f.path + ".*")
	// A file that has been rotated away is followed by the oldest that is left.
	age := len(rotated) + 1
	gone := own.Sys().(*syscall.Stat_t).Nlink == 0
	for ; age > 0 && !gone && !isOwn(f.name(age)); age-- {
	}
	next, err := os.Open(f.name(max(age-1, 0)))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("opening the log: %w", err)
	case !gone && !isOwn(f.name(age)):
		// The rotation that is under way brings another event.
		if err := next.Close(); err != nil {
			return nil, fmt.Errorf("closing the log: %w", err)
		}
		return nil, nil
	}
	return next, nil
}

// print writes the file's whole records that have not been written.
func (f *follower) print() error {
	for lines := bufio.NewReader(io.NewSectionReader(f.file, f.offset, 1<<62)); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			if err := f.out.Flush(); err != nil {
				return fmt.Errorf("passing on the output: %w", err)
			}
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the log: %w", err)
		}
		f.offset += int64(len(line))
		var record struct {
			Log  string
			Time time.Time
		}
		if json.Unmarshal(line, &record) != nil || !record.Time.After(f.after) || record.Time.Before(f.request.Since) {
			continue
		}
		if f.request.Timestamps && !f.midLine {
			record.Log = record.Time.Format(runtime.LogTimeFormat) + " " + record.Log
		}
		f.midLine = !strings.HasSuffix(record.Log, "\n")
		if _, err := f.out.WriteString(record.Log); err != nil {
			return fmt.Errorf("passing on the output: %w", err)
		}
	}
}
